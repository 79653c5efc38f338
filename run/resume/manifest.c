#include "run/resume/manifest.h"

#include "kernels/cpu/backproject.h"
#include "os/clock.h"
#include "os/process.h"
#include "run/resume/fingerprint.h"

#include <string.h>

/* Increase this when an "auto" or a default gives another value, or when the same parameters give other
 * voxels. */
enum { MANIFEST_FORMAT = 4 };

/* Before this format, the GPU filtered with cuFFT, and the CPU added views a quarter turn apart in another
 * order. Both round differently. */
enum { ROUNDING_FORMAT = 3 };

/* The members that every format has. These names are stored: "recipe" is fingerprint_parameters(). */
static const char *const NUMBERS[] = {"axis_offset_px", "axis_tilt_deg", "shift_factor", "range_low",
                                      "range_high"};
static const char *const SWITCHES[] = {"is_reversed", "is_symmetry_near", "overwrite"};
static const char *const TEXTS[] = {"recipe", "devices"};

/* The class of devices that give the same bits. All vector instruction sets round alike. */
static const char *kind_of(const struct device_set *devices)
{
    int cpus = 0;
    for (int i = 0; i < devices->count; i++)
        cpus += devices->entries[i].ordinal == DEVICE_CPU;
    if (cpus < devices->count)
        return cpus == 0 ? "GPU" : "CPU and GPU";
    const bool is_plain =
        strcmp(devices->entries[0].info.details, instructions_title(INSTRUCTIONS_PLAIN)) == 0;
    return is_plain ? "CPU without vector instructions" : "CPU";
}

static cJSON *undecided_json(const struct undecided *undecided)
{
    cJSON *flags = json_with(cJSON_CreateObject(), "axis_offset", cJSON_CreateBool(undecided->axis_offset));
    flags = json_with(flags, "axis_tilt", cJSON_CreateBool(undecided->axis_tilt));
    flags = json_with(flags, "row_offset", cJSON_CreateBool(undecided->row_offset));
    flags = json_with(flags, "direction", cJSON_CreateBool(undecided->direction));
    return json_with(flags, "shift_factor", cJSON_CreateBool(undecided->shift_factor));
}

static struct undecided undecided_in(const cJSON *manifest)
{
    return (struct undecided){cJSON_IsTrue(json_find(manifest, "undecided.axis_offset")),
                              cJSON_IsTrue(json_find(manifest, "undecided.axis_tilt")),
                              cJSON_IsTrue(json_find(manifest, "undecided.row_offset")),
                              cJSON_IsTrue(json_find(manifest, "undecided.direction")),
                              cJSON_IsTrue(json_find(manifest, "undecided.shift_factor"))};
}

char *manifest_write(const struct job *job, const cJSON *fingerprint, cJSON *notes)
{
    const struct config *config = &job->config;
    const struct geometry_config *geometry = &config->geometry;
    const double numbers[] = {geometry->scanner.axis_offset_px, geometry->scanner.axis_tilt_deg,
                              geometry->shift_factor, config->output.encoding.range[0],
                              config->output.encoding.range[1]};
    const bool switches[] = {geometry->direction == DIRECTION_REVERSED,
                             config->compute.symmetry == SYMMETRY_NEAR, config->output.overwrite};
    const struct short_text parameters = fingerprint_parameters(job);
    const char *const texts[] = {parameters.text, kind_of(&job->resources.devices)};
    const long long now = clock_epoch_ns();
    char run[64] = "";
    text_append(run, sizeof run, "%lld.%09lld/%d", now / NS_PER_SECOND, now % NS_PER_SECOND, process_id());

    cJSON *manifest = json_with(cJSON_CreateObject(), "run", cJSON_CreateString(run));
    manifest = json_with_number(manifest, "format", MANIFEST_FORMAT);
    manifest = json_with_number(manifest, "row_offset_px", geometry->scanner.row_offset_px);
    manifest = json_with(manifest, "job", cJSON_Duplicate(fingerprint, true));
    for (int i = 0; i < COUNT_OF(NUMBERS); i++)
        manifest = json_with(manifest, NUMBERS[i], json_number(numbers[i]));
    for (int i = 0; i < COUNT_OF(SWITCHES); i++)
        manifest = json_with(manifest, SWITCHES[i], cJSON_CreateBool(switches[i]));
    for (int i = 0; i < COUNT_OF(TEXTS); i++)
        manifest = json_with(manifest, TEXTS[i], cJSON_CreateString(texts[i]));
    manifest = json_with(manifest, "undecided", undecided_json(&geometry->undecided));
    if (job->changes.values)
        manifest = json_with(manifest, "changes", cJSON_Duplicate(job->changes.values, true));
    if (fit_is_measured(&job->fit))
        manifest = json_with_number(manifest, "residual", job->fit.residual.plain);
    manifest = json_with(manifest, "notes", notes);
    char *text = manifest ? cJSON_Print(manifest) : NULL;
    cJSON_Delete(manifest);
    return text;
}

cJSON *manifest_read(const char *text)
{
    cJSON *manifest = text ? cJSON_Parse(text) : NULL;
    bool ok = cJSON_IsObject(manifest) && cJSON_IsObject(json_find(manifest, "job"));
    for (int i = 0; ok && i < COUNT_OF(NUMBERS); i++)
        ok = isfinite(json_number_of(manifest, NUMBERS[i]));
    for (int i = 0; ok && i < COUNT_OF(SWITCHES); i++)
        ok = cJSON_IsBool(json_find(manifest, SWITCHES[i]));
    for (int i = 0; ok && i < COUNT_OF(TEXTS); i++)
        ok = cJSON_IsString(json_find(manifest, TEXTS[i]));
    if (ok)
        return manifest;
    cJSON_Delete(manifest);
    return NULL;
}

bool manifest_is_current(const cJSON *manifest)
{
    return json_number_of(manifest, "format") == MANIFEST_FORMAT;
}

bool manifest_has_first_format(const cJSON *manifest)
{
    return !(json_number_of(manifest, "format") > 1);
}

cJSON *manifest_fingerprint(cJSON *manifest)
{
    return cJSON_GetObjectItemCaseSensitive(manifest, "job");
}

const cJSON *manifest_notes(const cJSON *manifest)
{
    return json_find(manifest, "notes");
}

const cJSON *manifest_changes(const cJSON *manifest)
{
    return json_find(manifest, "changes");
}

static void restore_value(const cJSON *manifest, const char *name, double *value, enum origin *origin)
{
    const double found = json_number_of(manifest, name);
    *value = isfinite(found) ? found : *value;
    if (origin && *origin == ORIGIN_AUTO)
        *origin = ORIGIN_GIVEN;
}

void manifest_restore_residual(const cJSON *manifest, struct fit *fit)
{
    restore_value(manifest, "residual", &fit->residual.plain, NULL);
}

void manifest_apply_choices(const cJSON *manifest, struct config *config)
{
    config->compute.symmetry =
        cJSON_IsTrue(json_find(manifest, "is_symmetry_near")) ? SYMMETRY_NEAR : SYMMETRY_EXACT;
    config->output.overwrite |= cJSON_IsTrue(json_find(manifest, "overwrite"));
}

void manifest_apply(const cJSON *manifest, struct config *config)
{
    struct geometry_config *geometry = &config->geometry;
    restore_value(manifest, "axis_offset_px", &geometry->scanner.axis_offset_px,
                  &geometry->axis_offset_origin);
    restore_value(manifest, "axis_tilt_deg", &geometry->scanner.axis_tilt_deg, &geometry->axis_tilt_origin);
    restore_value(manifest, "row_offset_px", &geometry->scanner.row_offset_px, &geometry->row_offset_origin);
    restore_value(manifest, "shift_factor", &geometry->shift_factor, &geometry->shift_origin);
    restore_value(manifest, "range_low", &config->output.encoding.range[0], NULL);
    restore_value(manifest, "range_high", &config->output.encoding.range[1], NULL);
    geometry->direction =
        cJSON_IsTrue(json_find(manifest, "is_reversed")) ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
    geometry->undecided = undecided_in(manifest);
    manifest_apply_choices(manifest, config);
}

bool manifest_has_parameters_of(const cJSON *manifest, const struct job *job)
{
    if (!(json_number_of(manifest, "format") >= ROUNDING_FORMAT) &&
        (strstr(json_find(manifest, "devices")->valuestring, "GPU") ||
         backproject_uses_texels(&job->parameters)))
        return false;
    return json_is_word(json_find(manifest, "recipe"), fingerprint_parameters(job).text);
}

void manifest_compare_devices(const cJSON *manifest, const struct job *job)
{
    const cJSON *first = json_find(manifest, "devices");
    if (!json_is_word(first, kind_of(&job->resources.devices)))
        observer_note(
            job->observer, NOTE_WARNING,
            "some slices come from the %s and others from the %s; they differ in rounding, so no single "
            "run gives the same bits",
            first->valuestring, kind_of(&job->resources.devices));
}
