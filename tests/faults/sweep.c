#include "tests/faults/sweep.h"

#include "core/text.h"
#include "os/clock.h"
#include "tests/faults/verdict.h"
#include "tests/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without the slow tests, a sweep fails the first call of each kind, and then one in this many. */
enum { SAMPLE_STRIDE = 10 };

struct counters {
    int runs, struck, absorbed, resumed, crashed, complaints;
};

struct hashes {
    uint64_t items[MOST_CALLS];
    int count;
};

static struct hashes failed_stacks, reported_stacks;
static int complaints;

static bool add_if_new(struct hashes *hashes, uint64_t hash)
{
    for (int i = 0; i < hashes->count; i++)
        if (hashes->items[i] == hash)
            return false;
    require(hashes->count < MOST_CALLS, "too many stacks");
    hashes->items[hashes->count++] = hash;
    return true;
}

static void report(const char *arguments, const struct outcome *outcome, const char *complaint,
                   const char *log)
{
    static const char *const MANNERS[] = {
        [MANNER_ONCE] = "fails once", [MANNER_LASTING] = "fails for good", [MANNER_SHORT] = "falls short"};
    const struct cue *cue = outcome->cue;
    if (!add_if_new(&reported_stacks, cue->victim.stack_hash))
        return;
    printf("\nfdkrecon %s\n  When %s %s, %s.\n  addr2line -fpe $FDK_PROGRAM", arguments,
           facts_of(cue->victim.kind).name, MANNERS[cue->manner], complaint);
    for (const uintptr_t *offset = cue->strike.offsets; *offset; offset++)
        printf(" %" PRIxPTR, *offset);
    printf("\n%s", log);
    fflush(stdout);
}

static bool can_resume(const char *arguments)
{
    return strncmp(arguments, "simulate", 8) != 0 && strncmp(arguments, "validate", 8) != 0;
}

static struct outcome resume(const char *arguments)
{
    char resuming[1024] = "";
    text_append(resuming, sizeof resuming, "%s --resume", arguments);
    return outcome_of(resuming, MANNER_NONE, (struct call){0});
}

static void try_fault(const char *arguments, enum manner manner, struct call victim,
                      const struct standard *standard, struct counters *counters)
{
    struct outcome outcome = outcome_of(arguments, manner, victim);
    const char *complaint = complaint_about(&outcome, standard);
    if (complaint)
        report(arguments, &outcome, complaint, outcome.log);
    counters->runs++;
    counters->crashed += outcome.cue->has_crashed_in_libtiff;
    counters->struck += outcome.cue->has_struck;
    counters->absorbed += outcome.cue->has_struck && outcome.status == 0;
    if (!complaint && outcome.status != 0 && has_unfinished_files(&outcome.files) && can_resume(arguments)) {
        struct outcome resumed = resume(arguments);
        /* What it prints tells of the earlier run. */
        struct standard silent = *standard;
        silent.unharmed.output = resumed.output;
        silent.unharmed.log = resumed.log;
        complaint = complaint_about(&resumed, &silent);
        if (complaint) {
            char text[1024] = "";
            text_append(text, sizeof text, "and --resume follows, %s", complaint);
            report(arguments, &outcome, text, resumed.log);
        }
        counters->resumed++;
        snapshot_restore(&standard->before, &resumed.files);
        outcome_free(&resumed);
    } else {
        snapshot_restore(&standard->before, &outcome.files);
    }
    counters->complaints += complaint != NULL;
    outcome_free(&outcome);
}

static struct standard take_census(const char *arguments)
{
    struct standard standard = {.before = snapshot_take(), .is_batch = strncmp(arguments, "batch", 5) == 0};
    standard.unharmed = outcome_of(arguments, MANNER_CENSUS, (struct call){0});
    const char *complaint = complaint_about(&standard.unharmed, &standard);
    require(!complaint, "fdkrecon %s: %s\n%s", arguments, complaint, standard.unharmed.log);
    assert_in_range(standard.unharmed.cue->call_count, 1, MOST_CALLS);
    snapshot_restore(&standard.before, &standard.unharmed.files);
    return standard;
}

static void standard_free(struct standard *standard)
{
    outcome_free(&standard->unharmed);
    snapshot_free(&standard->before);
}

void sweep(const char *arguments, enum coverage coverage)
{
    const char *depth = getenv("FDK_FAULTS");
    const bool wants_all = depth && strcmp(depth, "all") == 0;
    const double start_seconds = clock_seconds();
    struct standard standard = take_census(arguments);
    const struct cue *census = standard.unharmed.cue;
    struct counters counters = {0};
    int new_of_kind[KIND_COUNT] = {0};
    for (int i = 0; i < census->call_count; i++) {
        const struct call call = census->calls[i];
        const bool is_new = add_if_new(&failed_stacks, call.stack_hash + call.kind);
        if (skips_slow_tests() && !wants_all && (!is_new || new_of_kind[call.kind]++ % SAMPLE_STRIDE != 0))
            continue;
        if (wants_all || is_new || coverage == EVERY_CALL)
            try_fault(arguments, MANNER_ONCE, call, &standard, &counters);
        if (wants_all || (is_new && coverage == EVERY_CALL))
            try_fault(arguments, MANNER_LASTING, call, &standard, &counters);
        if ((wants_all || is_new) && (call.kind == KIND_read || call.kind == KIND_write))
            try_fault(arguments, MANNER_SHORT, call, &standard, &counters);
    }
    printf("fdkrecon %s: %d calls; %d faults, %d absorbed, %d resumed from, %d crashes in libtiff; %.1f s\n",
           arguments, census->call_count, counters.struck, counters.absorbed, counters.resumed,
           counters.crashed, clock_seconds() - start_seconds);
    standard_free(&standard);
    complaints += counters.complaints;
    /* With threads, a few calls are not made in every run. */
    require(counters.struck >= 0.9 * counters.runs - 2, "only %d of %d faults struck", counters.struck,
            counters.runs);
}

int sweep_complaints(void)
{
    return complaints;
}

void leave_unfinished(const char *arguments)
{
    struct standard standard = take_census(arguments);
    const struct cue *census = standard.unharmed.cue;
    bool is_left = false;
    for (int i = 0; !is_left && i < census->call_count; i++) {
        if (census->calls[i].kind != KIND_write)
            continue;
        struct outcome outcome = outcome_of(arguments, MANNER_LASTING, census->calls[i]);
        is_left = outcome.status != 0 && strstr(outcome.log, "--resume");
        if (!is_left)
            snapshot_restore(&standard.before, &outcome.files);
        outcome_free(&outcome);
    }
    standard_free(&standard);
    require(is_left, "no failed write leaves fdkrecon %s anything to resume from", arguments);
}
