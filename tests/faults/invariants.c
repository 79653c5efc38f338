#include "tests/faults/invariants.h"

#include "core/error.h"
#include "core/size.h"
#include "core/text.h"
#include "tests/support/support.h"

#include <cJSON.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(1) static const char *describe(const char *format, ...)
{
    static char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

static bool is_unfinished(const char *path)
{
    return strstr(path, ".partial") || strstr(path, ".resume") || strstr(path, ".replaced");
}

static bool is_report(const char *path)
{
    return strstr(path, ".report.html");
}

static bool is_companion(const char *path)
{
    return is_report(path) || strstr(path, ".config.json");
}

bool has_unfinished_files(const struct snapshot *files)
{
    for (int i = 0; i < files->count; i++)
        if (is_unfinished(files->entries[i].path))
            return true;
    return false;
}

static enum family family_of(const struct outcome *outcome)
{
    return facts_of(outcome->spec->target.kind).family;
}

static bool names_cause(const char *text, const struct outcome *outcome)
{
    const int code = facts_of(outcome->spec->target.kind).code;
    return strstr(text, strerror(code)) ||
           (code == ENOMEM && (strcasestr(text, "out of host memory") || strcasestr(text, "out of memory") ||
                               strstr(text, "insufficient memory"))) ||
           (code == ENOSPC && strstr(text, "the disk is full"));
}

static const char *check_ending(const struct outcome *outcome)
{
    const struct fault_spec *spec = outcome->spec;
    if (outcome->signal)
        return outcome->signal == SIGALRM ? "it hangs" : describe("it dies: %s", strsignal(outcome->signal));
    if (!spec->has_returned)
        return "main() does not return";
    if (spec->blocks || spec->mappings || spec->threads || spec->descriptors)
        return describe("it leaks %d blocks, %d mappings, %d threads and %d descriptors", spec->blocks,
                        spec->mappings, spec->threads, spec->descriptors);
    return NULL;
}

static const char *check_message(const struct outcome *outcome, const struct baseline *baseline)
{
    const int errors = count_of(outcome->log, "error: ");
    if (outcome->status == 0)
        return errors ? "it succeeds with an error" : NULL;
    if (outcome->spec->mode == FAULT_SHORT_TRANSFER || !outcome->spec->was_injected)
        return "it fails, though no call did";
    if (errors == 0 || (errors > 1 && !baseline->is_batch))
        return describe("it has %d errors", errors);
    if (!names_cause(strstr(outcome->log, "error: "), outcome))
        return "the error does not name the cause";
    return outcome->status == 1 ? NULL
                                : describe("its status is %d, though the input is sound", outcome->status);
}

/* A saved config's checksum changes with anything else in it. */
static const char *after_checksum(const char *text)
{
    const char *checksum = strstr(text, "\"_checksum\"");
    return checksum ? checksum + strcspn(checksum, "\n") : text;
}

/* If checking a file pattern failed, the config lists the files instead, and is otherwise the same. */
static bool lists_files_instead(const char *text, const char *wanted)
{
    const char *files = strstr(wanted, "\"files\""), *rest = files ? strstr(files, "[0-9]*.tif\"") : NULL;
    return rest && strncmp(text, wanted, (size_t)(files - wanted)) == 0 &&
           text_ends_with(text, rest + strcspn(rest, "\n"));
}

/* A scan that `validate` simulates has new times in each run, and so another digest. */
static bool differs_only_in_digest(const char *text, const char *wanted)
{
    const char *digest = strstr(wanted, "\"_fingerprint\"");
    return digest && strlen(text) == strlen(wanted) &&
           strncmp(text, wanted, (size_t)(digest - wanted)) == 0 &&
           text_ends_with(text, digest + strcspn(digest, "\n"));
}

/* A report contains times, so only its structure is compared. It may lack a picture if the log says why. */
static bool is_as_wanted(const struct entry *entry, const struct entry *wanted, const struct entry *earlier,
                         const struct outcome *outcome, const struct baseline *baseline)
{
    if (!entry || !wanted || !is_report(entry->path))
        return entries_agree(entry, wanted) ||
               (entry && wanted &&
                (lists_files_instead(after_checksum(entry->bytes), after_checksum(wanted->bytes)) ||
                 (strstr(baseline->fault_free.output, "\"simulated\":\ttrue") &&
                  differs_only_in_digest(after_checksum(entry->bytes), after_checksum(wanted->bytes)))));
    const bool is_stale = entries_agree(entry, earlier) && !entries_agree(wanted, earlier);
    static const char *const parts[] = {"</html>", "<img", "<svg", "<table"};
    for (int i = 0; i < (names_cause(outcome->log, outcome) ? 1 : COUNT_OF(parts)); i++)
        if (count_of(entry->bytes, parts[i]) != count_of(wanted->bytes, parts[i]))
            return false;
    return !is_stale;
}

/* Files belong to one result if their paths agree up to the first dot or slash. */
static bool belong_together(const char *a, const char *b)
{
    const size_t length = 2 + strcspn(a + 2, "./");
    return strncmp(a, b, length) == 0 && strchr("./", b[length]);
}

/* Returns a file of the same result as `member` that differs from `model`. The saved config and the report do
 * not count. */
static const char *find_difference(const struct snapshot *files, const struct snapshot *model,
                                   const char *member)
{
    const struct snapshot *both[] = {files, model};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < both[side]->count; i++) {
            const struct entry *entry = &both[side]->entries[i];
            if (belong_together(member, entry->path) && !is_unfinished(entry->path) &&
                !is_companion(entry->path) && !entries_agree(entry, snapshot_find(both[!side], entry->path)))
                return entry->path;
        }
    return NULL;
}

/* Each result is wholly the new one or, after an error, wholly as it was. So are the inputs. */
static const char *check_file(const char *path, const struct outcome *outcome,
                              const struct baseline *baseline)
{
    const struct entry *entry = snapshot_find(&outcome->files, path),
                       *wanted = snapshot_find(&baseline->fault_free.files, path),
                       *earlier = snapshot_find(&baseline->before, path);
    const bool may_remain = outcome->status != 0 || family_of(outcome) == FAMILY_REMOVING;
    if (strstr(path, "fdkrecon-scratch-"))
        return outcome->signal || strstr(outcome->log, "the simulated scan is left in")
                   ? NULL
                   : describe("%s is left", path);
    if (is_unfinished(path))
        return entry && !wanted && !may_remain ? describe("%s is left", path) : NULL;
    const char *not_new = find_difference(&outcome->files, &baseline->fault_free.files, path),
               *not_old = find_difference(&outcome->files, &baseline->before, path);
    /* If restoring the old .vgi header fails too, it still refers to the old voxels under their backup
     * name. */
    const struct entry *header = snapshot_find(&outcome->files, "./volume.vgi");
    if (header && strstr(header->bytes, "volume.vol.replaced") && belong_together("./volume", path))
        return outcome->status != 0 && entries_agree(snapshot_find(&outcome->files, "./volume.vol.replaced"),
                                                     snapshot_find(&baseline->before, "./volume.vol"))
                   ? NULL
                   : describe("the earlier volume.vgi has lost its voxels");
    if (not_new && (not_old || outcome->status == 0))
        return describe("%s is wrong", not_new);
    if (!is_companion(path))
        return NULL;
    if (not_new)
        return entries_agree(entry, earlier) ? NULL : describe("%s of the earlier result has changed", path);
    if (is_report(path) && strstr(outcome->log, "the report of the previous volume could not be removed"))
        return NULL;
    if (!entry && wanted)
        return names_cause(outcome->log, outcome) ? NULL
                                                  : describe("%s is missing, and nothing says why", path);
    return is_as_wanted(entry, wanted, earlier, outcome, baseline)
               ? NULL
               : describe("%s does not describe the result", path);
}

static const char *check_files(const struct outcome *outcome, const struct baseline *baseline)
{
    const struct snapshot *all[] = {&outcome->files, &baseline->fault_free.files, &baseline->before};
    const char *violation = NULL;
    for (int side = 0; side < 3; side++)
        for (int i = 0; !violation && i < all[side]->count; i++) {
            const char *path = all[side]->entries[i].path;
            if (side == 0 || !snapshot_find(&outcome->files, path))
                violation = check_file(path, outcome, baseline);
        }
    return violation;
}

/* Removes the members that vary between runs: times, and whatever depends on the machine's state or on
 * scheduling. If statfs() fails, the scan is not known to be in memory, so its rows are cached. */
static void drop_varying_members(cJSON *value, enum kind failed)
{
    static const char *const NAMES[] = {"seconds",         "expected_seconds", "bottleneck",
                                        "disk_free_bytes", "free_bytes",       "gups"};
    for (int i = 0; i < COUNT_OF(NAMES); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(value, NAMES[i]);
    if (failed == KIND_statfs) {
        cJSON_DeleteItemFromObjectCaseSensitive(value, "bytes_read");
        cJSON_DeleteItemFromObjectCaseSensitive(value, "host_memory_bytes");
    }
    for (cJSON *member = value ? value->child : NULL; member; member = member->next)
        drop_varying_members(member, failed);
}

static bool prints_the_same(const struct outcome *outcome, const char *wanted)
{
    cJSON *results[] = {cJSON_Parse(outcome->output), cJSON_Parse(wanted)};
    for (int i = 0; i < COUNT_OF(results); i++)
        drop_varying_members(results[i], outcome->spec->target.kind);
    const bool does = strcmp(outcome->output, wanted) == 0 || cJSON_Compare(results[0], results[1], true);
    cJSON_Delete(results[0]);
    cJSON_Delete(results[1]);
    return does;
}

static bool has_own_warning(const char *log, const char *other)
{
    for (const char *at = log; (at = strstr(at, "warning: ")); at++)
        if (!memmem(other, strlen(other), at, strcspn(at, "\n")))
            return true;
    return false;
}

static const char *check_output(const struct outcome *outcome, const struct baseline *baseline)
{
    const struct outcome *fault_free = &baseline->fault_free;
    if (outcome->status != 0)
        return NULL;
    static const char resuming[] = "resuming an earlier run";
    if (strstr(fault_free->log, resuming) && !strstr(outcome->log, resuming))
        return "it throws an earlier run's work away";
    if (has_own_warning(fault_free->log, outcome->log))
        return "a warning is lost";
    if (has_own_warning(outcome->log, fault_free->log))
        return names_cause(outcome->log, outcome) ? NULL : "a warning does not name the cause";
    if (lists_files_instead(outcome->output, fault_free->output) ||
        prints_the_same(outcome, fault_free->output))
        return NULL;
    return "it succeeds, but prints something else";
}

const char *find_violation(const struct outcome *outcome, const struct baseline *baseline)
{
    /* libtiff 4.5 dereferences a null tag table when it cannot enlarge it. Even then, no file may be
     * damaged. */
    if (outcome->signal == SIGSEGV && outcome->spec->has_crashed_in_libtiff &&
        outcome->spec->was_injected_in_libtiff && family_of(outcome) == FAMILY_MEMORY)
        return check_files(outcome, baseline);
    const char *violation = check_ending(outcome);
    violation = violation ? violation : check_files(outcome, baseline);
    violation = violation ? violation : check_message(outcome, baseline);
    return violation ? violation : check_output(outcome, baseline);
}
