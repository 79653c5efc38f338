#include "run/resume/fingerprint.h"

#include "config/keys.h"
#include "config/kinds/kinds.h"
#include "io/file/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { LONGEST_VALUE = 120, GAIN_BANDS = 16, SAMPLE_BYTES = 4096 };

static const char INPUTS[] = "the inputs' checksum";

static void digest_add(uLong *digest, const void *bytes, size_t count)
{
    if (bytes)
        *digest = crc32_z(*digest, bytes, count);
}

static void digest_text(uLong *digest, const char *text)
{
    digest_add(digest, text, strlen(text) + 1);
}

static struct short_text digest_digits(uLong digest)
{
    return text_short("%08lx", digest);
}

static bool put(cJSON *fingerprint, const char *key, const char *text, struct error *error)
{
    cJSON_DeleteItemFromObjectCaseSensitive(fingerprint, key);
    return cJSON_AddStringToObject(fingerprint, key, text) || OUT_OF_MEMORY(error, "the job's fingerprint");
}

/* Whether `json`, ignoring spaces, equals `value`, which has none. */
static bool equals_without_spaces(const char *json, const char *value)
{
    for (; json && (*json == ' ' || (*json && *json == *value)); json++)
        value += *json != ' ';
    return json && !*json && !*value;
}

static bool add_settings(cJSON *fingerprint, const char *scope, const cJSON *object, struct error *error)
{
    bool ok = object || OUT_OF_MEMORY(error, "the job's fingerprint");
    for (const cJSON *member = ok ? object->child : NULL; ok && member; member = member->next) {
        char name[128] = "";
        text_append(name, sizeof name, "%s.%s", scope, member->string);
        const struct key *key = key_find(name);
        if (!key_decides_result(key))
            continue;
        if (cJSON_IsObject(member)) {
            ok = put(fingerprint, name, "given", error) && add_settings(fingerprint, name, member, error);
            continue;
        }
        /* A correction that is true is the same job as one that is {}. */
        if (key->kind == &kind_option && cJSON_IsTrue(member) &&
            !equals_without_spaces(key->default_json, "true")) {
            ok = put(fingerprint, name, "given", error);
            continue;
        }
        char *value = cJSON_PrintUnformatted(member), brief[LONGEST_VALUE + 32] = "";
        ok = value || OUT_OF_MEMORY(error, "the job's fingerprint");
        if (ok && strlen(value) > LONGEST_VALUE) {
            uLong digest = 0;
            digest_text(&digest, value);
            text_append(brief, sizeof brief, "%s (checksum %s)", json_show(member).text,
                        digest_digits(digest).text);
        }
        ok = ok && (equals_without_spaces(key->default_json, value) ||
                    put(fingerprint, name, brief[0] ? brief : value, error));
        cJSON_free(value);
    }
    return ok;
}

struct series_summary {
    uLong digest;
    int count;
    uint64_t bytes;
    const char *newest;
    int64_t newest_ns;
};

static bool add_file(struct series_summary *summary, const char *path, struct error *error)
{
    struct file_status status;
    if (!os_status(path, &status))
        return FILE_ERROR(error, errno, "examine", path);
    const int64_t facts[] = {(int64_t)status.bytes, status.written_ns};
    digest_text(&summary->digest, path_name(path));
    digest_add(&summary->digest, facts, sizeof facts);
    if (summary->count++ == 0 || facts[1] > summary->newest_ns) {
        summary->newest = path;
        summary->newest_ns = facts[1];
    }
    summary->bytes += status.bytes;
    return true;
}

/* Adds a block from the middle of the file. Archives and object stores may give all files the same time, and
 * then two scans differ only in their pixels. */
static bool add_sample(struct series_summary *summary, const struct image_page *page, struct error *error)
{
    struct input_file file;
    if (!input_open(page->data_path ? page->data_path : page->path, &file, error))
        return false;
    char block[SAMPLE_BYTES];
    const size_t count = size_min(file.bytes, sizeof block);
    const bool ok = input_read(&file, (file.bytes - count) / 2, block, count, error);
    digest_add(&summary->digest, block, ok ? count : 0);
    input_close(&file);
    return ok;
}

static bool add_series(cJSON *fingerprint, const char *key, const struct series *series, struct error *error)
{
    struct series_summary summary = {0};
    for (int i = 0; i < series->list.count; i++) {
        const struct image_page *page = &series->list.pages[i];
        const char *last_data = page->index_in_file > 0 && i > 0 ? page[-1].data_path : NULL;
        if (page->index_in_file == 0 && !add_file(&summary, page->path, error))
            return false;
        if (page->data_path && !(last_data && strcmp(last_data, page->data_path) == 0) &&
            !add_file(&summary, page->data_path, error))
            return false;
    }
    if (!summary.newest)
        return true;
    for (int end = 0; end <= 2; end++)
        if (!add_sample(&summary, &series->list.pages[(series->list.count - 1) * end / 2], error))
            return false;
    char text[512] = "";
    text_append(text, sizeof text,
                "%d file%s of %" PRIu64
                " bytes, the newest %s (checksum of names, sizes, times and samples %s)",
                summary.count, summary.count > 1 ? "s" : "", summary.bytes, path_name(summary.newest),
                digest_digits(summary.digest).text);
    return put(fingerprint, key, text, error);
}

/* Angle and pose files are small, so their whole content is checksummed. */
static bool add_table(cJSON *fingerprint, const char *key, const char *path, struct error *error)
{
    struct input_file file;
    if (!path)
        return true;
    if (!input_open(path, &file, error))
        return WITHIN(error, "%s", key);
    char block[1 << 14], text[64] = "";
    uLong digest = 0;
    bool ok = true;
    for (uint64_t done = 0; ok && done < file.bytes; done += sizeof block) {
        const size_t count = size_min(file.bytes - done, sizeof block);
        ok = input_read(&file, done, block, count, error);
        digest_add(&digest, block, ok ? count : 0);
    }
    input_close(&file);
    text_append(text, sizeof text, "a file with the checksum %s", digest_digits(digest).text);
    return ok && put(fingerprint, key, text, error);
}

/* The members' checksums are added, so that their order does not matter. */
static struct short_text digest_members(const cJSON *object)
{
    uint64_t sum = 0;
    for (const cJSON *member = object->child; member; member = member->next) {
        uLong digest = 0;
        digest_text(&digest, member->string);
        digest_text(&digest, member->valuestring);
        sum += digest;
    }
    return digest_digits(sum & UINT32_MAX);
}

/* The inputs' combined checksum comes last, so that a difference is reported under the key that names the
 * changed files. */
static bool add_inputs(cJSON *fingerprint, const struct geometry_config *geometry,
                       const struct scan_files *files, struct error *error)
{
    cJSON *inputs = cJSON_CreateObject();
    bool ok = (inputs || OUT_OF_MEMORY(error, "the job's fingerprint")) &&
              add_series(inputs, "projections.files", &files->projections, error) &&
              add_series(inputs, "projections.flats", &files->flats, error) &&
              add_series(inputs, "projections.darks", &files->darks, error) &&
              add_table(inputs, "geometry.angles_deg", geometry->angles.path, error) &&
              add_table(inputs, "geometry.vectors", geometry->vectors.path, error) &&
              add_table(inputs, "geometry.matrices", geometry->matrices.path, error) &&
              add_table(inputs, "geometry.heights_mm", geometry->heights.path, error);
    for (const cJSON *member = ok ? inputs->child : NULL; ok && member; member = member->next)
        ok = put(fingerprint, member->string, member->valuestring, error);
    ok = ok && put(fingerprint, INPUTS, digest_members(inputs).text, error);
    cJSON_Delete(inputs);
    return ok;
}

bool fingerprint_take(const struct config *given, const struct scan_files *files, cJSON **fingerprint,
                      struct error *error)
{
    cJSON *created = *fingerprint = cJSON_CreateObject();
    bool ok = created || OUT_OF_MEMORY(error, "the job's fingerprint");
    for (const struct key *key = config_keys; ok && key->name; key++) {
        if (!key_is_in(key, "") || !key_decides_result(key))
            continue;
        cJSON *section = config_section_to_json(given, key->name);
        ok = add_settings(created, key->name, section, error);
        cJSON_Delete(section);
    }
    char stated[STATED_TEXT_BYTES];
    config_describe_stated(given, stated, sizeof stated);
    return ok && (!stated[0] || put(created, STATED_ALIGNMENT_NAME, stated, error)) &&
           add_inputs(created, &given->geometry, files, error);
}

/* Format 1 omitted or wrote a key at its default of that time, whether or not the user had set it. So that
 * value may mean either today's default or itself. */
bool fingerprint_upgrade(cJSON *old, const cJSON *now, struct error *error)
{
    for (const struct key *key = config_keys; key->name; key++) {
        if (!key->format_1_json)
            continue;
        const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(old, key->name));
        const bool is_old_default = !value || equals_without_spaces(key->format_1_json, value);
        if (is_old_default && cJSON_GetObjectItemCaseSensitive(now, key->name)) {
            if (!put(old, key->name, key->format_1_json, error))
                return false;
        } else if (is_old_default || equals_without_spaces(key->default_json, value)) {
            cJSON_DeleteItemFromObjectCaseSensitive(old, key->name);
        }
    }
    return true;
}

static const char *value_in(const cJSON *fingerprint, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(fingerprint, key));
    return text ? text : "the default";
}

bool fingerprint_differs(const cJSON *before, const cJSON *now, char *text, size_t capacity)
{
    const cJSON *both[] = {now, before};
    for (int i = 0; i < COUNT_OF(both); i++)
        for (const cJSON *member = cJSON_IsObject(both[i]) ? both[i]->child : NULL; member;
             member = member->next) {
            const char *old = value_in(before, member->string), *new = value_in(now, member->string);
            if (strcmp(old, new) == 0)
                continue;
            text[0] = '\0';
            text_append(text, capacity, "%s was %s, and is now %s", member->string, old, new);
            return true;
        }
    return false;
}

struct short_text fingerprint_digest(const cJSON *fingerprint)
{
    struct short_text digest = digest_members(fingerprint);
    text_append(digest.text, sizeof digest.text, "-%s", fingerprint_inputs(fingerprint));
    return digest;
}

const char *fingerprint_inputs(const cJSON *fingerprint)
{
    return value_in(fingerprint, INPUTS);
}

struct gain_digests {
    const struct parameters *parameters;
    uLong bands[GAIN_BANDS];
};

static bool digest_gains(void *context, int band, int thread, struct error *error)
{
    (void)thread, (void)error;
    struct gain_digests *digests = context;
    const struct parameters *parameters = digests->parameters;
    const size_t pixels = (size_t)parameters->row.columns * (size_t)parameters->row.rows;
    const size_t first = pixels * (size_t)band / GAIN_BANDS, end = pixels * (size_t)(band + 1) / GAIN_BANDS;
    digest_add(&digests->bands[band], parameters->gains + first, (end - first) * sizeof *parameters->gains);
    return true;
}

/* Members are hashed one by one, because a struct's padding is undefined. Stored journals hold this checksum,
 * so the order and the types of what is hashed must not change. */
struct short_text fingerprint_parameters(const struct job *job)
{
    const struct parameters *parameters = &job->parameters;
    const struct row_parameters *row = &parameters->row;
    const double numbers[] = {
        row->uniform_gain.dark,   row->uniform_gain.inverse_flat, row->least_signal,
        row->attenuation_limit,   row->repair.zinger_margin,      row->repair.fill_rows,
        row->redundancy,          row->extension_columns[0],      row->extension_columns[1],
        parameters->layout.lanes, parameters->encoding.range[0],  parameters->encoding.range[1]};
    const size_t slots = (size_t)parameters->layout.packed_count;
    uLong digest = 0;
    digest_add(&digest, numbers, sizeof numbers);
    /* A scan that shows neither specks nor black lines keeps the digest of a release without these repairs.
     */
    const float repairs[] = {row->repair.above_air_margin, row->repair.above_air_variance,
                             row->repair.keeps_black_lines};
    if (job->calibration.findings.has_specks || row->repair.keeps_black_lines)
        digest_add(&digest, repairs, sizeof repairs);
    if (job->calibration.binned_zinger_margin > 0)
        digest_add(&digest, &job->calibration.binned_zinger_margin, sizeof(float));
    digest_add(&digest, parameters->grid.size, sizeof parameters->grid.size);
    struct gain_digests gains = {.parameters = parameters};
    struct error ignored;
    if (parameters->gains && pool_run(job->resources.pool, digest_gains, &gains, GAIN_BANDS, &ignored))
        digest_add(&digest, gains.bands, sizeof gains.bands);
    digest_add(&digest, job->calibration.flux, (size_t)job->scan.view_count * sizeof *job->calibration.flux);
    digest_add(&digest, parameters->spectrum, (size_t)row->transform_length * sizeof *parameters->spectrum);
    digest_add(&digest, parameters->layout.views, slots * sizeof *parameters->layout.views);
    digest_add(&digest, parameters->matrices, slots * sizeof *parameters->matrices);
    /* A step that is switched off adds nothing, so that the checksum equals that of a release without the
     * step. */
    if (mask_has_end_slices(&parameters->mask, parameters->mask.slices))
        digest_add(&digest, &parameters->mask.whole_slices, sizeof parameters->mask.whole_slices);
    if (parameters->layout.kind == TEXEL_SLICES)
        digest_add(&digest, &parameters->layout.slices.classes, sizeof parameters->layout.slices.classes);
    if (row->box.reach > 0)
        digest_add(&digest, &row->box, sizeof row->box);
    if (row->column_reach > 0)
        digest_add(&digest, &row->column_reach, sizeof row->column_reach);
    if (row->is_overlap_narrow)
        digest_add(&digest, &row->overlap_rad, sizeof row->overlap_rad);
    if (row->row_overlap_rad[1] != 0)
        digest_add(&digest, row->row_overlap_rad, sizeof row->row_overlap_rad);
    const int methods[] = {parameters->cone_field.side, parameters->has_whole_rows, parameters->lines.count,
                           parameters->heights.level_count, parameters->orbit.is_resampled};
    if (methods[0] || methods[3] || methods[4])
        digest_add(&digest, methods, sizeof methods);
    const struct scan *scan = &job->scan;
    digest_add(&digest, scan->images, (size_t)scan->view_count * sizeof *scan->images);
    for (int i = 0; i < scan->line_count; i++) {
        const struct scan_line *line = &scan->lines[i];
        const int members[] = {line->is_row, line->lines.first, line->lines.count, line->images.first,
                               line->images.count};
        digest_add(&digest, members, sizeof members);
    }
    return digest_digits(digest);
}
