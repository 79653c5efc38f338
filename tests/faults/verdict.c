#include "tests/faults/verdict.h"

#include "core/error.h"
#include "core/size.h"
#include "core/text.h"
#include "tests/support/support.h"

#include <cJSON.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(1) static const char *say(const char *format, ...)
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
    return facts_of(outcome->cue->victim.kind).family;
}

static bool names_cause(const char *text, const struct outcome *outcome)
{
    const int code = facts_of(outcome->cue->victim.kind).code;
    return strstr(text, strerror(code)) ||
           (code == ENOMEM && (strcasestr(text, "out of host memory") || strcasestr(text, "out of memory") ||
                               strstr(text, "insufficient memory"))) ||
           (code == ENOSPC && strstr(text, "the disk is full"));
}

static const char *check_ending(const struct outcome *outcome)
{
    const struct cue *cue = outcome->cue;
    if (outcome->signal)
        return outcome->signal == SIGALRM ? "it hangs" : say("it dies: %s", strsignal(outcome->signal));
    if (!cue->has_returned)
        return "main() does not return";
    if (cue->blocks || cue->mappings || cue->threads || cue->descriptors)
        return say("it leaks %d blocks, %d mappings, %d threads and %d descriptors", cue->blocks,
                   cue->mappings, cue->threads, cue->descriptors);
    return NULL;
}

static const char *check_message(const struct outcome *outcome, const struct standard *standard)
{
    const int errors = count_of(outcome->log, "error: ");
    if (outcome->status == 0)
        return errors ? "it succeeds with an error" : NULL;
    if (outcome->cue->manner == MANNER_SHORT || !outcome->cue->has_struck)
        return "it fails, though no call did";
    if (errors == 0 || (errors > 1 && !standard->is_batch))
        return say("it has %d errors", errors);
    if (!names_cause(strstr(outcome->log, "error: "), outcome))
        return "the error does not name the cause";
    return outcome->status == 1 ? NULL : say("its status is %d, though the input is sound", outcome->status);
}

/* A saved config's checksum changes with anything else in it. */
static const char *after_checksum(const char *text)
{
    const char *checksum = strstr(text, "\"_checksum\"");
    return checksum ? checksum + strcspn(checksum, "\n") : text;
}

/* Where a pattern could not be tried, a config names the files in another way, and is else the same. */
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

/* A report holds times, and may lack a picture if it says why. */
static bool is_as_wanted(const struct entry *entry, const struct entry *wanted, const struct entry *earlier,
                         const struct outcome *outcome, const struct standard *standard)
{
    if (!entry || !wanted || !is_report(entry->path))
        return entries_agree(entry, wanted) ||
               (entry && wanted &&
                (lists_files_instead(after_checksum(entry->bytes), after_checksum(wanted->bytes)) ||
                 (strstr(standard->unharmed.output, "\"simulated\":\ttrue") &&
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

/* Names a file of the same result as `member` that is not as in `model`. Companions do not count. */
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
                              const struct standard *standard)
{
    const struct entry *entry = snapshot_find(&outcome->files, path),
                       *wanted = snapshot_find(&standard->unharmed.files, path),
                       *earlier = snapshot_find(&standard->before, path);
    const bool may_linger = outcome->status != 0 || family_of(outcome) == FAMILY_REMOVING;
    if (strstr(path, "fdkrecon-scratch-"))
        return outcome->signal || strstr(outcome->log, "the simulated scan is left in")
                   ? NULL
                   : say("%s is left", path);
    if (is_unfinished(path))
        return entry && !wanted && !may_linger ? say("%s is left", path) : NULL;
    const char *not_new = find_difference(&outcome->files, &standard->unharmed.files, path),
               *not_old = find_difference(&outcome->files, &standard->before, path);
    /* If the old header cannot be put back either, it goes on naming its voxels by their second name. */
    const struct entry *header = snapshot_find(&outcome->files, "./volume.vgi");
    if (header && strstr(header->bytes, "volume.vol.replaced") && belong_together("./volume", path))
        return outcome->status != 0 && entries_agree(snapshot_find(&outcome->files, "./volume.vol.replaced"),
                                                     snapshot_find(&standard->before, "./volume.vol"))
                   ? NULL
                   : say("the earlier volume.vgi has lost its voxels");
    if (not_new && (not_old || outcome->status == 0))
        return say("%s is wrong", not_new);
    if (!is_companion(path))
        return NULL;
    if (not_new)
        return entries_agree(entry, earlier) ? NULL : say("%s of the earlier result has changed", path);
    if (is_report(path) && strstr(outcome->log, "the report of the previous volume could not be removed"))
        return NULL;
    if (!entry && wanted)
        return names_cause(outcome->log, outcome) ? NULL : say("%s is missing, and nothing says why", path);
    return is_as_wanted(entry, wanted, earlier, outcome, standard)
               ? NULL
               : say("%s does not describe the result", path);
}

static const char *check_files(const struct outcome *outcome, const struct standard *standard)
{
    const struct snapshot *all[] = {&outcome->files, &standard->unharmed.files, &standard->before};
    const char *complaint = NULL;
    for (int side = 0; side < 3; side++)
        for (int i = 0; !complaint && i < all[side]->count; i++) {
            const char *path = all[side]->entries[i].path;
            if (side == 0 || !snapshot_find(&outcome->files, path))
                complaint = check_file(path, outcome, standard);
        }
    return complaint;
}

/* Times, and what depends on the machine's state or on which worker came first. A scan that is not found to
 * lie in memory has its rows cached. */
static void drop_fleeting_members(cJSON *value, enum kind failed)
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
        drop_fleeting_members(member, failed);
}

static bool says_the_same(const struct outcome *outcome, const char *wanted)
{
    cJSON *results[] = {cJSON_Parse(outcome->output), cJSON_Parse(wanted)};
    for (int i = 0; i < COUNT_OF(results); i++)
        drop_fleeting_members(results[i], outcome->cue->victim.kind);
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

static const char *check_words(const struct outcome *outcome, const struct standard *standard)
{
    const struct outcome *unharmed = &standard->unharmed;
    if (outcome->status != 0)
        return NULL;
    static const char resuming[] = "going on from an earlier run";
    if (strstr(unharmed->log, resuming) && !strstr(outcome->log, resuming))
        return "it throws an earlier run's work away";
    if (has_own_warning(unharmed->log, outcome->log))
        return "a warning is lost";
    if (has_own_warning(outcome->log, unharmed->log))
        return names_cause(outcome->log, outcome) ? NULL : "a warning does not name the cause";
    if (lists_files_instead(outcome->output, unharmed->output) || says_the_same(outcome, unharmed->output))
        return NULL;
    return "it succeeds, but prints something else";
}

const char *complaint_about(const struct outcome *outcome, const struct standard *standard)
{
    /* libtiff 4.5 goes on with a null table of tags when it cannot enlarge it. Nothing may be harmed even so.
     */
    if (outcome->signal == SIGSEGV && outcome->cue->has_crashed_in_libtiff &&
        outcome->cue->has_struck_libtiff && family_of(outcome) == FAMILY_MEMORY)
        return check_files(outcome, standard);
    const char *complaint = check_ending(outcome);
    complaint = complaint ? complaint : check_files(outcome, standard);
    complaint = complaint ? complaint : check_message(outcome, standard);
    return complaint ? complaint : check_words(outcome, standard);
}
