/* What unattended runs read: the state for resuming, the config beside a result, and a batch's list. */
#include "config/resolved.h"
#include "io/result/journal.h"
#include "io/text/text_file.h"
#include "run/batch/scan_list.h"
#include "run/resume/fingerprint.h"
#include "run/resume/manifest.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* The journal's layout. An input holds the journal's header and slots without the padding between them. Valid
 * checksums are added, so that the parser reads on. */
enum { CHECKSUM_AT = 20, SIZES_AT = 24, DESCRIPTION_AT = 32, PAGE_BYTES = 4096, SLOT_BYTES = 128 };

#define RESULT "v.tif"
#define JOURNAL RESULT ".resume"

static void seed_journal(struct seeds *seeds)
{
    static const char DESCRIPTION[] = "{\"made\": \"up\"}";
    static const struct journal_entry ENTRIES[] = {{.slices = {{0, 1}, {3, 1}}}, {.slices = {{1, 2}}}};
    struct journal *journal = NULL;
    struct error error;
    assert_ok(journal_open(RESULT, 0, &journal, &error) && journal_begin(journal, DESCRIPTION, 4, &error) &&
                  journal_add(journal, &ENTRIES[0], &error) && journal_add(journal, &ENTRIES[1], &error) &&
                  journal_commit(journal, &(struct commit_record){0}, &error),
              &error);
    journal_close(journal);
    size_t bytes = 0;
    char *whole = read_whole(JOURNAL, &bytes);
    require(bytes > PAGE_BYTES, "the journal has no slots");
    write_bytes("head", whole, DESCRIPTION_AT + strlen(DESCRIPTION));
    write_bytes("slots", whole + PAGE_BYTES, bytes - PAGE_BYTES);
    free(whole);
    seeds_keep(seeds);
}

static void assemble_journal(void)
{
    size_t head_bytes = 0, slot_bytes = 0;
    char *head = read_whole("head", &head_bytes), *slots = read_whole("slots", &slot_bytes);
    unsigned char *whole = allocate_zeroed(PAGE_BYTES + slot_bytes, 1);
    require(head, "there is no head");
    head_bytes = size_min(head_bytes, PAGE_BYTES);
    memcpy(whole, head, head_bytes);
    const uint32_t checksum = (uint32_t)crc32_z(0, whole + SIZES_AT, size_less(head_bytes, SIZES_AT));
    memcpy(whole + CHECKSUM_AT, &checksum, sizeof checksum);
    if (slots)
        memcpy(whole + PAGE_BYTES, slots, slot_bytes);
    for (size_t at = PAGE_BYTES; at + SLOT_BYTES <= PAGE_BYTES + slot_bytes; at += SLOT_BYTES) {
        const uint32_t own = (uint32_t)crc32_z(checksum, whole + at + sizeof own, SLOT_BYTES - sizeof own);
        memcpy(whole + at, &own, sizeof own);
    }
    write_bytes(JOURNAL, whole, slots ? PAGE_BYTES + slot_bytes : head_bytes);
    free(whole);
    free(slots);
    free(head);
}

/* Entries that overlap or lie outside the volume would leave a hole in it. */
static void check_entries(const struct journal_contents *contents)
{
    for (int i = 0; i < contents->entry_count * JOURNAL_SPANS; i++) {
        const struct span span = contents->entries[i / JOURNAL_SPANS].slices[i % JOURNAL_SPANS];
        require(span.first >= 0 && span.count >= 0 && span_end(span) <= contents->slice_count,
                "%d slices from %d lie outside", span.count, span.first);
        for (int j = 0; j < i; j++)
            require(!span_overlap(span, contents->entries[j / JOURNAL_SPANS].slices[j % JOURNAL_SPANS]).count,
                    "slices from %d are done twice", span.first);
    }
}

static bool parse_journal(const struct fuzz_target *target, struct error *error)
{
    (void)target;
    struct journal_contents contents;
    assemble_journal();
    const bool ok = journal_peek(RESULT, &contents, error) &&
                    (contents.entry_count > 0 || REFUSE(error, "the journal holds nothing to go on from"));
    check_entries(&contents);
    journal_contents_free(&contents);
    return ok;
}

static void load_job(struct config *config)
{
    struct error error;
    const char *const settings[] = {"geometry.axis_offset_px=auto", "geometry.angles_deg=[0,90]"};
    assert_ok(config_load("job.json", settings, COUNT_OF(settings), PURPOSE_RECONSTRUCT, config, &error),
              &error);
}

static void seed_manifests(struct seeds *seeds)
{
    static struct job job;
    cJSON *fingerprint = NULL;
    struct error error;
    write_text("job.json", PLAIN_CONFIG);
    load_job(&job.config);
    assert_ok(fingerprint_take(&job.config, &(struct scan_files){0}, &fingerprint, &error), &error);
    char *text = manifest_write(&job, fingerprint, cJSON_CreateArray());
    require(text, "out of memory");
    seeds_keep_text(seeds, text);
    free(text);
    cJSON_Delete(fingerprint);
    config_free(&job.config);
}

static bool parse_manifest(const struct fuzz_target *target, struct error *error)
{
    static const struct observer SILENT = {0};
    static const struct job JOB = {.observer = &SILENT};
    size_t bytes = 0;
    char *text = read_whole(target->files[0], &bytes), change[256];
    cJSON *manifest = manifest_read(text);
    free(text);
    if (!manifest)
        return REFUSE(error, "this is not a manifest");
    struct config config = {0};
    manifest_apply(manifest, &config);
    require(isfinite(config.geometry.scanner.axis_offset_px) && isfinite(config.output.encoding.range[1]),
            "a number that is not finite was settled");
    const cJSON *fingerprint = manifest_fingerprint(manifest);
    require(!fingerprint_differs(fingerprint, fingerprint, change, sizeof change), "%s", change);
    (void)fingerprint_differs(fingerprint, NULL, change, sizeof change);
    (void)manifest_has_parameters_of(manifest, &JOB);
    manifest_compare_devices(manifest, &JOB);
    cJSON_Delete(manifest);
    return true;
}

static void seed_saved_configs(struct seeds *seeds)
{
    struct config given;
    struct error error;
    write_text("job.json", PLAIN_CONFIG);
    load_job(&given);
    struct config resolved = given;
    resolved.geometry.axis_offset_origin = ORIGIN_GIVEN;
    assert_ok(resolved_config_save(&resolved, &given, "a test", "a day", "0", NULL, "saved.json", &error),
              &error);
    config_free(&given);
    seeds_keep(seeds);
}

static bool parse_saved_config(const struct fuzz_target *target, struct error *error)
{
    struct config given;
    const char *changed_key = NULL;
    load_job(&given);
    const bool ok = resolved_config_compare(&given, target->files[0], &changed_key, error) &&
                    (!changed_key || REFUSE(error, "%s has changed", changed_key));
    config_free(&given);
    return ok;
}

static void seed_lists(struct seeds *seeds)
{
    seeds_keep_text(seeds, "# tonight\r\na/scan.json\r\n\r\n  \"b c/b.xtekct\"\r\n'c'\r\n");
}

static bool parse_list(const struct fuzz_target *target, struct error *error)
{
    char *text = NULL;
    struct text_list paths = {0};
    const bool ok =
        text_file_read(target->files[0], &text, error) && scan_list_parse(text, "lists", &paths, error);
    for (int i = 0; i < paths.count; i++)
        require(paths.items[i][0] && !strchr(paths.items[i], '\n'), "a path is \"%s\"", paths.items[i]);
    text_list_free(&paths);
    free(text);
    return ok;
}

const struct fuzz_target state_targets[] = {
    {"batch_list", {"list.txt"}, seed_lists, parse_list, false},
    {"manifest", {"manifest.json"}, seed_manifests, parse_manifest, false},
    {"saved_config", {"saved.json"}, seed_saved_configs, parse_saved_config, false},
    {"journal", {"head", "slots"}, seed_journal, parse_journal, false},
    {0}};
