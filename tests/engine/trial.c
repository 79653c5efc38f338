#include "tests/engine/trial.h"

#include "job/prepare.h"
#include "run/simulate/simulate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With noise, every pixel affects the result, even in air. */
static const char CONFIG[] =
    "{\"projections\": {\"files\": \"views.tif\", \"flats\": \"flats.tif\", \"darks\": \"darks.tif\", "
    "\"count\": 48},"
    " \"geometry\": {\"source_to_axis_mm\": 200, \"source_to_detector_mm\": 400, \"pixel_mm\": 0.5,"
    "              \"angles_deg\": {\"range\": 360}, \"axis_offset_px\": 0},"
    " \"volume\": {\"size\": [96, 96, 97], \"voxel_mm\": 0.25},"
    " \"output\": {\"path\": \"volume.tif\"},"
    " \"simulation\": {\"detector\": [128, 128], \"photons\": 40000}}";

enum { MOST_SETTINGS = 48, SETTINGS_BYTES = 2048 };

static char scan_settings[SETTINGS_BYTES];

static void load(const char *settings, enum config_purpose purpose, struct config *config)
{
    char words[2 * SETTINGS_BYTES] = "", *rest = NULL;
    text_append(words, sizeof words, "%s %s", scan_settings, settings);
    const char *list[MOST_SETTINGS];
    int count = 0;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        require(count < MOST_SETTINGS, "too many settings");
        list[count++] = word;
    }
    struct error error;
    assert_ok(config_load("config.json", list, count, purpose, config, &error), &error);
}

void trial_simulate(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scan_settings, sizeof scan_settings, format, arguments);
    va_end(arguments);
    write_text("config.json", CONFIG);
    struct config config;
    load("", PURPOSE_SIMULATE, &config);
    struct simulation_report report;
    struct error error;
    assert_ok(simulate_scan(&config, &(struct simulation_outputs){.overwrite = true}, &(struct observer){0},
                            &report, &error),
              &error);
    config_free(&config);
}

void trial_keep_settings(const char *settings)
{
    text_append(scan_settings, sizeof scan_settings, " %s", settings);
}

static void keep_warning(void *context, enum note_level level, const char *text)
{
    struct trial *trial = context;
    pthread_mutex_lock(&trial->lock);
    if (level == NOTE_WARNING || text_is_finding(text))
        text_append(trial->warnings, sizeof trial->warnings, "%s\n", text);
    pthread_mutex_unlock(&trial->lock);
}

struct trial *trial_create(const char *settings)
{
    struct trial *trial = allocate_zeroed(1, sizeof *trial);
    trial->observer = (struct observer){.note = keep_warning, .context = trial};
    pthread_mutex_init(&trial->lock, NULL);
    load(settings, PURPOSE_RECONSTRUCT, &trial->config);
    return trial;
}

struct trial *trial_prepare(const char *format, ...)
{
    char settings[SETTINGS_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(settings, sizeof settings, format, arguments);
    va_end(arguments);
    struct trial *trial = trial_create(settings);
    struct error error;
    require(job_prepare(&trial->config, &trial->observer, &trial->job, &error), "%s: %s", settings,
            error.message);
    /* Rows are cached as for a disk, also where the scratch folder lies in memory. */
    if (trial->job.scan.projections.cost.is_in_memory) {
        trial->job.scan.projections.cost.is_in_memory = false;
        assert_ok(job_plan(&trial->job, &error), &error);
    }
    return trial;
}

bool trial_is_accepted(const char *settings, struct error *error)
{
    struct trial *trial = trial_create(settings);
    const bool ok = job_prepare(&trial->config, &trial->observer, &trial->job, error);
    trial_free(trial);
    return ok;
}

static bool keep_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    const struct trial *trial = context;
    const struct grid *grid = &trial->job.parameters.grid;
    if (slices.first < 0 || span_end(slices) > grid->size[2])
        return FAIL(error, "slices %d to %d are not in the volume", slices.first, span_end(slices) - 1);
    memcpy(trial->voxels + grid_slice_voxels(grid) * (size_t)slices.first, voxels,
           grid_slice_bytes(grid) * (size_t)slices.count);
    return true;
}

static size_t voxel_count(const struct trial *trial)
{
    return grid_slice_voxels(&trial->job.parameters.grid) * (size_t)trial->job.parameters.grid.size[2];
}

bool trial_try_run(struct trial *trial, struct error *error)
{
    free(trial->voxels);
    trial->voxels = allocate_zeroed(voxel_count(trial), sizeof(float));
    memset(trial->voxels, 0xFF, voxel_count(trial) * sizeof(float));
    trial->prepared_bytes_read = job_bytes_read(&trial->job);
    if (!job_execute(&trial->job, &(struct sink){keep_slices, .context = trial}, &trial->report, error))
        return false;
    job_tell_of_counts(&trial->job, trial->job.plan.raw_rows, &trial->report.counters);
    return true;
}

struct trial *trial_run(struct trial *trial)
{
    struct error error;
    assert_ok(trial_try_run(trial, &error), &error);
    return trial;
}

void trial_free(struct trial *trial)
{
    job_free(&trial->job);
    config_free(&trial->config);
    pthread_mutex_destroy(&trial->lock);
    free(trial->voxels);
    free(trial);
}

struct path workers_setting(const char *device, int count)
{
    struct path setting = {"compute.devices="};
    for (int i = 0; i < count; i++)
        text_append(setting.text, sizeof setting.text, "%s%s%s", i ? "," : "[", device,
                    i + 1 < count ? "" : "]");
    return setting;
}

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

void assert_same_bits(const struct trial *trial, const struct trial *wanted, const char *description)
{
    const size_t count = voxel_count(wanted), width = (size_t)wanted->job.parameters.grid.size[0];
    const size_t slice_voxels = grid_slice_voxels(&wanted->job.parameters.grid);
    assert_int_equal(voxel_count(trial), count);
    size_t filled = 0, differing = 0, first = 0;
    for (size_t i = 0; i < count; i++) {
        require(isfinite(wanted->voxels[i]), "%s: the reference is not finite in slice %zu", description,
                i / slice_voxels);
        filled += wanted->voxels[i] != 0;
        if (bits_of(trial->voxels[i]) != bits_of(wanted->voxels[i]) && differing++ == 0)
            first = i;
    }
    require(filled > count / 4, "%s: only %zu of %zu voxels hold anything", description, filled, count);
    require(differing == 0, "%s (%d slabs): %zu of %zu voxels differ; (%zu, %zu, %zu) is %.9g, not %.9g",
            description, trial->job.plan.slab_count, differing, count, first % width,
            first % slice_voxels / width, first / slice_voxels, trial->voxels[first], wanted->voxels[first]);
}
