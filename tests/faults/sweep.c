#include "tests/faults/sweep.h"

#include "core/text.h"
#include "os/clock.h"
#include "tests/faults/invariants.h"
#include "tests/support/support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without the slow tests, a sweep fails the first call of each kind, and then one in this many. */
enum { SAMPLE_STRIDE = 10 };

struct counters {
    int runs, injected, tolerated, resumed, crashed, violations;
};

struct hashes {
    uint64_t items[MOST_CALLS];
    int count;
};

static struct hashes failed_stacks, reported_stacks;
static int violations;

static bool add_if_new(struct hashes *hashes, uint64_t hash)
{
    for (int i = 0; i < hashes->count; i++)
        if (hashes->items[i] == hash)
            return false;
    require(hashes->count < MOST_CALLS, "too many stacks");
    hashes->items[hashes->count++] = hash;
    return true;
}

static void report(const char *arguments, const struct outcome *outcome, const char *violation,
                   const char *log)
{
    static const char *const MODES[] = {[FAULT_ONCE] = "fails once",
                                        [FAULT_PERSISTENT] = "fails persistently",
                                        [FAULT_SHORT_TRANSFER] = "transfers only part"};
    const struct fault_spec *spec = outcome->spec;
    if (!add_if_new(&reported_stacks, spec->target.stack_hash))
        return;
    printf("\nfdkrecon %s\n  When %s %s, %s.\n  addr2line -fpe $FDK_PROGRAM", arguments,
           facts_of(spec->target.kind).name, MODES[spec->mode], violation);
    for (const uintptr_t *offset = spec->injection_trace.offsets; *offset; offset++)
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
    return outcome_of(resuming, FAULT_NONE, (struct call){0});
}

static void try_fault(const char *arguments, enum fault_mode mode, struct call target,
                      const struct baseline *baseline, struct counters *counters)
{
    struct outcome outcome = outcome_of(arguments, mode, target);
    const char *violation = find_violation(&outcome, baseline);
    if (violation)
        report(arguments, &outcome, violation, outcome.log);
    counters->runs++;
    counters->crashed += outcome.spec->has_crashed_in_libtiff;
    counters->injected += outcome.spec->was_injected;
    counters->tolerated += outcome.spec->was_injected && outcome.status == 0;
    if (!violation && outcome.status != 0 && has_unfinished_files(&outcome.files) && can_resume(arguments)) {
        struct outcome resumed = resume(arguments);
        /* What it prints tells of the earlier run. */
        struct baseline silent = *baseline;
        silent.fault_free.output = resumed.output;
        silent.fault_free.log = resumed.log;
        violation = find_violation(&resumed, &silent);
        if (violation) {
            char text[1024] = "";
            text_append(text, sizeof text, "and --resume follows, %s", violation);
            report(arguments, &outcome, text, resumed.log);
        }
        counters->resumed++;
        snapshot_restore(&baseline->before, &resumed.files);
        outcome_free(&resumed);
    } else {
        snapshot_restore(&baseline->before, &outcome.files);
    }
    counters->violations += violation != NULL;
    outcome_free(&outcome);
}

static struct baseline record_baseline(const char *arguments)
{
    struct baseline baseline = {.before = snapshot_take(), .is_batch = strncmp(arguments, "batch", 5) == 0};
    baseline.fault_free = outcome_of(arguments, FAULT_RECORD, (struct call){0});
    const char *violation = find_violation(&baseline.fault_free, &baseline);
    require(!violation, "fdkrecon %s: %s\n%s", arguments, violation, baseline.fault_free.log);
    assert_in_range(baseline.fault_free.spec->call_count, 1, MOST_CALLS);
    snapshot_restore(&baseline.before, &baseline.fault_free.files);
    return baseline;
}

static void baseline_free(struct baseline *baseline)
{
    outcome_free(&baseline->fault_free);
    snapshot_free(&baseline->before);
}

void sweep(const char *arguments, enum coverage coverage)
{
    const char *depth = getenv("FDK_FAULTS");
    const bool wants_all = depth && strcmp(depth, "all") == 0;
    const double start_seconds = clock_seconds();
    struct baseline baseline = record_baseline(arguments);
    const struct fault_spec *recording = baseline.fault_free.spec;
    struct counters counters = {0};
    int new_of_kind[KIND_COUNT] = {0};
    for (int i = 0; i < recording->call_count; i++) {
        const struct call call = recording->calls[i];
        const bool is_new = add_if_new(&failed_stacks, call.stack_hash + call.kind);
        if (skips_slow_tests() && !wants_all && (!is_new || new_of_kind[call.kind]++ % SAMPLE_STRIDE != 0))
            continue;
        if (wants_all || is_new || coverage == EVERY_CALL)
            try_fault(arguments, FAULT_ONCE, call, &baseline, &counters);
        if (wants_all || (is_new && coverage == EVERY_CALL))
            try_fault(arguments, FAULT_PERSISTENT, call, &baseline, &counters);
        if ((wants_all || is_new) && (call.kind == KIND_read || call.kind == KIND_write))
            try_fault(arguments, FAULT_SHORT_TRANSFER, call, &baseline, &counters);
    }
    printf("fdkrecon %s: %d calls; %d faults, %d tolerated, %d resumed from, %d crashes in libtiff; %.1f s\n",
           arguments, recording->call_count, counters.injected, counters.tolerated, counters.resumed,
           counters.crashed, clock_seconds() - start_seconds);
    baseline_free(&baseline);
    violations += counters.violations;
    /* With threads, a few calls are not made in every run. */
    require(counters.injected >= 0.9 * counters.runs - 2, "only %d of %d faults were injected",
            counters.injected, counters.runs);
}

int sweep_violations(void)
{
    return violations;
}

void leave_unfinished(const char *arguments)
{
    struct baseline baseline = record_baseline(arguments);
    const struct fault_spec *recording = baseline.fault_free.spec;
    bool is_left = false;
    for (int i = 0; !is_left && i < recording->call_count; i++) {
        if (recording->calls[i].kind != KIND_write)
            continue;
        struct outcome outcome = outcome_of(arguments, FAULT_PERSISTENT, recording->calls[i]);
        is_left = outcome.status != 0 && strstr(outcome.log, "--resume");
        if (!is_left)
            snapshot_restore(&baseline.before, &outcome.files);
        outcome_free(&outcome);
    }
    baseline_free(&baseline);
    require(is_left, "no failed write leaves fdkrecon %s anything to resume from", arguments);
}
