/* Reads a scan or a volume into the caller's arrays. */
#include "api/operations.h"
#include "api/summary.h"
#include "correct/calibrated_source.h"
#include "io/volume/reader.h"
#include "job/prepare.h"
#include "job/problem.h"
#include "kernels/pixel.h"
#include "os/host.h"

#include <stdlib.h>

/* Corrects whole projections as the kernels do. */
static bool read_line_integrals(const struct source *source, int view, struct span rows, void *integrals,
                                struct error *error)
{
    const struct calibrated_source *calibrated = source->context;
    const struct calibration *calibration = calibrated->calibration;
    const struct source *raw = &calibrated->source;
    void *samples = malloc(size_max(source_row_bytes(raw) * (uint64_t)raw->rows, 1));
    const bool ok = (samples || OUT_OF_MEMORY(error, "a projection")) &&
                    raw->read(raw, view, (struct span){0, raw->rows}, samples, error);
    const struct row_parameters parameters = calibrated_source_row(calibration);
    const struct raw_band band = {samples, calibration->gains, 0};
    const float flux = calibration_flux(calibration, view);
    float *next = integrals;
    enum pixel_status status;
    for (int row = rows.first; ok && row < span_end(rows); row++)
        for (int column = 0; column < raw->columns; column++)
            *next++ = attenuation_at(&parameters, &band, flux, column, row, &status);
    free(samples);
    return ok;
}

static bool copy_line_integrals(const struct job *job, const struct array_supplier *outputs,
                                struct error *error)
{
    struct calibrated_source calibrated;
    calibrated_source_init(&job->scan, &job->calibration, &calibrated);
    const struct source *raw = &calibrated.source;
    const struct source integrals = {raw->count,
                                     raw->columns,
                                     raw->rows,
                                     SAMPLE_FLOAT32,
                                     .read = read_line_integrals,
                                     .context = &calibrated};
    return array_supply_copy(outputs, ARRAY_PROJECTIONS, &integrals, job->resources.pool, job->observer,
                             error);
}

static bool copy_images(const struct job *job, const struct array_supplier *outputs, struct error *error)
{
    const struct source *sources[] = {[ARRAY_PROJECTIONS] = &job->scan.projections,
                                      [ARRAY_FLATS] = &job->scan.flats,
                                      [ARRAY_DARKS] = &job->scan.darks};
    const struct observer silent = observer_silenced(job->observer);
    bool ok = true;
    for (enum array_role role = 0; ok && role <= ARRAY_DARKS; role++)
        ok = sources[role]->count == 0 ||
             array_supply_copy(outputs, role, sources[role], job->resources.pool,
                               role == ARRAY_PROJECTIONS ? job->observer : &silent, error);
    return ok;
}

static cJSON *with_section(cJSON *settings, const struct job *job, const char *name)
{
    return json_with(settings, name, config_section_to_json(&job->config, name));
}

static cJSON *settings_of_line_integrals(const struct job *job)
{
    cJSON *vectors = cJSON_CreateArray();
    for (const struct pose *pose = job->problem.poses; pose < job->problem.poses + job->scan.view_count;
         pose++) {
        const double numbers[POSE_NUMBERS] = {pose->source.x, pose->source.y, pose->source.z, pose->middle.x,
                                              pose->middle.y, pose->middle.z, pose->column.x, pose->column.y,
                                              pose->column.z, pose->row.x,    pose->row.y,    pose->row.z};
        vectors = json_with(vectors, NULL, json_numbers(numbers, POSE_NUMBERS));
    }
    cJSON *settings = json_with(cJSON_CreateObject(), "projections",
                                json_with(cJSON_CreateObject(), "values", cJSON_CreateString("attenuation")));
    /* Of the corrections, only the extension of truncated rows and the cone correction are still to come. */
    static const char *const applied[] = {"bad_pixels", "zingers", "flux", "drift", "stack"};
    cJSON *all = config_section_to_json(&job->config, "corrections");
    cJSON *corrections = json_with(cJSON_CreateObject(), "truncation",
                                   cJSON_DetachItemFromObjectCaseSensitive(all, "truncation"));
    corrections = json_with(corrections, "cone", cJSON_CreateBool(job->config.corrections.cone));
    cJSON_Delete(all);
    for (int i = 0; i < COUNT_OF(applied); i++)
        corrections = json_with(corrections, applied[i], cJSON_CreateFalse());
    cJSON *geometry = json_with(cJSON_CreateObject(), "vectors", vectors);
    if (job->problem.poses->is_arc)
        geometry = json_with(geometry, "detector_shape", cJSON_CreateString("arc"));
    settings = json_with(settings, "geometry", geometry);
    return json_with(settings, "corrections", corrections);
}

/* Without the keys that say how the files are to be read. A table's path is written as it is opened, since
 * the settings will be used apart from the config's folder. */
static cJSON *settings_of_images(const struct job *job)
{
    static const char *const file_keys[] = {"files", "raw", "order", "negative_of", "allow_gaps", "count"};
    const struct geometry_config *geometry = &job->config.geometry;
    cJSON *projections = config_section_to_json(&job->config, "projections");
    for (int i = 0; i < COUNT_OF(file_keys); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(projections, file_keys[i]);
    if (job->scan.flats.count)
        cJSON_DeleteItemFromObjectCaseSensitive(projections, "flats");
    if (job->scan.darks.count)
        cJSON_DeleteItemFromObjectCaseSensitive(projections, "darks");
    cJSON *settings = json_with(cJSON_CreateObject(), "projections", projections);
    settings = with_section(with_section(settings, job, "geometry"), job, "corrections");
    const char *keys[GEOMETRY_TABLES] = {geometry->has_vectors    ? "vectors"
                                         : geometry->has_matrices ? "matrices"
                                                                  : "angles_deg",
                                         "heights_mm"};
    for (int table = 0; table < GEOMETRY_TABLES; table++) {
        const char *path = geometry_table_path(geometry, table);
        if (path && !json_put(cJSON_GetObjectItemCaseSensitive(settings, "geometry"), keys[table],
                              cJSON_CreateString(path))) {
            cJSON_Delete(settings);
            return NULL;
        }
    }
    return settings;
}

static bool read_examined(struct job *job, const struct array_supplier *outputs, struct session *session,
                          cJSON **result, struct error *error)
{
    const bool is_corrected = session->options.wants_line_integrals;
    if (!problem_from_config(&job->config, &job->scan, &job->calibration, &job->resources.devices,
                             job->observer, &job->problem, error))
        return false;
    job->config.volume = job->problem.volume;
    observer_stage(job->observer, "reading");
    const bool ok = (is_corrected ? copy_line_integrals : copy_images)(job, outputs, error);
    observer_stage(job->observer, NULL);
    if (!ok)
        return false;
    cJSON *settings = (is_corrected ? settings_of_line_integrals : settings_of_images)(job);
    settings = with_section(with_section(settings, job, "filter"), job, "volume");
    *result = summary_with_verdict(json_with(cJSON_CreateObject(), "settings", settings), job, session, NULL);
    return true;
}

bool operation_read_scan(const struct config *config, const struct operands *operands,
                         struct session *session, cJSON **result, struct error *error)
{
    if (!operands->outputs.supply)
        return REFUSE(error, "reading a scan needs the callback allocate()");
    /* A scan with a fault is one that its owner will want to look at. */
    struct config lenient = *config;
    lenient.accept = FINDINGS_ALL;
    const struct job_supplies supplies = {.inputs = operands->supplies.inputs, .skips_devices = true};
    struct job job;
    const bool ok = job_start(&lenient, supplies, &session->observer, &job, error) &&
                    job_open_scan(&job, error) && job_examine(&job, error) &&
                    read_examined(&job, &operands->outputs, session, result, error);
    job_free(&job);
    return ok;
}

static bool read_slice_rows(const struct source *source, int slice, struct span rows, void *values,
                            struct error *error)
{
    return volume_reader_read_rows(source->context, slice, rows, values, error);
}

/* Of what the file says. */
static cJSON *volume_json(const struct volume_facts *facts)
{
    cJSON *volume = json_with(cJSON_CreateObject(), "size", cJSON_CreateIntArray(facts->grid.size, 3));
    if (facts->has_spacing)
        volume = json_with(volume, "voxel_mm", json_numbers(facts->grid.voxel_mm, 3));
    if (facts->has_origin && !facts->is_skewed)
        volume = json_with(volume, "center_mm", json_numbers(facts->grid.center_mm, 3));
    if (grid_is_turned(&facts->grid))
        volume = json_with(volume, "rotate_deg", json_numbers(facts->grid.rotate_deg, 3));
    return json_with(json_with(cJSON_CreateObject(), "volume", volume), "unit",
                     facts->is_ours ? cJSON_CreateString(encoding_unit(&facts->encoding))
                                    : cJSON_CreateNull());
}

bool operation_read_volume(const char *path, const struct array_supplier *outputs, struct session *session,
                           cJSON **result, struct error *error)
{
    struct volume_reader *reader = NULL;
    struct pool *pool = NULL;
    if (!outputs->supply)
        return REFUSE(error, "reading a volume needs an FDK_VOLUME, or the callback allocate()");
    bool ok = volume_reader_open(path, &reader, error) && pool_create(host_cores(""), &pool, error);
    if (ok) {
        const struct volume_facts *facts = volume_reader_facts(reader);
        const int *size = facts->grid.size;
        const struct source slices = {size[2],
                                      size[0],
                                      size[1],
                                      SAMPLE_FLOAT32,
                                      .read = read_slice_rows,
                                      .context = reader,
                                      .cost.is_sequential = volume_reader_cost(reader).is_sequential};
        if (facts->is_skewed)
            observer_note(&session->observer, NOTE_WARNING,
                          "the axes of %s are mirrored or not perpendicular; the array has its voxels as "
                          "they are stored",
                          path);
        observer_stage(&session->observer, "reading");
        ok = array_supply_copy(outputs, ARRAY_VOLUME, &slices, pool, &session->observer, error);
        observer_stage(&session->observer, NULL);
        *result = ok ? volume_json(facts) : NULL;
    }
    pool_destroy(pool);
    volume_reader_close(reader);
    return ok;
}
