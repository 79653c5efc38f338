#include "recon/resume/charter.h"

#include "kernels/cpu/instructions.h"
#include "recon/resume/fingerprint.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

/* Raise it when an "auto" or a default comes out differently, or the same recipe gives other voxels. */
enum { CHARTER_FORMAT = 2 };

/* Every format has these. */
static const char *const NUMBERS[] = {"axis_offset_px", "axis_tilt_deg", "shift_factor", "range_low",
                                      "range_high"};
static const char *const SWITCHES[] = {"is_reversed", "is_symmetry_near", "overwrite"};
static const char *const TEXTS[] = {"recipe", "devices"};

/* All sets of vector instructions round alike. */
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

static struct undecided undecided_in(const cJSON *charter)
{
    return (struct undecided){cJSON_IsTrue(json_find(charter, "undecided.axis_offset")),
                              cJSON_IsTrue(json_find(charter, "undecided.axis_tilt")),
                              cJSON_IsTrue(json_find(charter, "undecided.row_offset")),
                              cJSON_IsTrue(json_find(charter, "undecided.direction")),
                              cJSON_IsTrue(json_find(charter, "undecided.shift_factor"))};
}

char *charter_write(const struct job *job, const cJSON *fingerprint, cJSON *notes)
{
    const struct config *config = &job->config;
    const struct geometry_config *geometry = &config->geometry;
    const double numbers[] = {geometry->scanner.axis_offset_px, geometry->scanner.axis_tilt_deg,
                              geometry->shift_factor, config->output.encoding.range[0],
                              config->output.encoding.range[1]};
    const bool switches[] = {geometry->direction == DIRECTION_REVERSED,
                             config->compute.symmetry == SYMMETRY_NEAR, config->output.overwrite};
    const struct short_text recipe = fingerprint_recipe(job);
    const char *const texts[] = {recipe.text, kind_of(&job->devices)};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char run[64] = "";
    text_append(run, sizeof run, "%lld.%09ld/%d", (long long)now.tv_sec, now.tv_nsec, (int)getpid());

    cJSON *charter = json_with(cJSON_CreateObject(), "run", cJSON_CreateString(run));
    charter = json_with_number(charter, "format", CHARTER_FORMAT);
    charter = json_with_number(charter, "row_offset_px", geometry->scanner.row_offset_px);
    charter = json_with(charter, "job", cJSON_Duplicate(fingerprint, true));
    for (int i = 0; i < COUNT_OF(NUMBERS); i++)
        charter = json_with(charter, NUMBERS[i], json_number(numbers[i]));
    for (int i = 0; i < COUNT_OF(SWITCHES); i++)
        charter = json_with(charter, SWITCHES[i], cJSON_CreateBool(switches[i]));
    for (int i = 0; i < COUNT_OF(TEXTS); i++)
        charter = json_with(charter, TEXTS[i], cJSON_CreateString(texts[i]));
    charter = json_with(charter, "undecided", undecided_json(&geometry->undecided));
    charter = json_with(charter, "notes", notes);
    char *text = charter ? cJSON_Print(charter) : NULL;
    cJSON_Delete(charter);
    return text;
}

cJSON *charter_read(const char *text)
{
    cJSON *charter = text ? cJSON_Parse(text) : NULL;
    bool ok = cJSON_IsObject(charter) && cJSON_IsObject(json_find(charter, "job"));
    for (int i = 0; ok && i < COUNT_OF(NUMBERS); i++)
        ok = isfinite(json_number_of(charter, NUMBERS[i]));
    for (int i = 0; ok && i < COUNT_OF(SWITCHES); i++)
        ok = cJSON_IsBool(json_find(charter, SWITCHES[i]));
    for (int i = 0; ok && i < COUNT_OF(TEXTS); i++)
        ok = cJSON_IsString(json_find(charter, TEXTS[i]));
    if (ok)
        return charter;
    cJSON_Delete(charter);
    return NULL;
}

bool charter_is_current(const cJSON *charter)
{
    return json_number_of(charter, "format") == CHARTER_FORMAT;
}

cJSON *charter_fingerprint(cJSON *charter)
{
    return cJSON_GetObjectItemCaseSensitive(charter, "job");
}

const cJSON *charter_notes(const cJSON *charter)
{
    return json_find(charter, "notes");
}

static void settle(const cJSON *charter, const char *name, double *value, enum origin *origin)
{
    const double found = json_number_of(charter, name);
    *value = isfinite(found) ? found : *value;
    if (origin && *origin == ORIGIN_AUTO)
        *origin = ORIGIN_GIVEN;
}

void charter_apply_choices(const cJSON *charter, struct config *config)
{
    config->compute.symmetry =
        cJSON_IsTrue(json_find(charter, "is_symmetry_near")) ? SYMMETRY_NEAR : SYMMETRY_EXACT;
    config->output.overwrite |= cJSON_IsTrue(json_find(charter, "overwrite"));
}

void charter_apply(const cJSON *charter, struct config *config)
{
    struct geometry_config *geometry = &config->geometry;
    settle(charter, "axis_offset_px", &geometry->scanner.axis_offset_px, &geometry->axis_offset_origin);
    settle(charter, "axis_tilt_deg", &geometry->scanner.axis_tilt_deg, &geometry->axis_tilt_origin);
    settle(charter, "row_offset_px", &geometry->scanner.row_offset_px, &geometry->row_offset_origin);
    settle(charter, "shift_factor", &geometry->shift_factor, &geometry->shift_origin);
    settle(charter, "range_low", &config->output.encoding.range[0], NULL);
    settle(charter, "range_high", &config->output.encoding.range[1], NULL);
    geometry->direction =
        cJSON_IsTrue(json_find(charter, "is_reversed")) ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
    geometry->undecided = undecided_in(charter);
    charter_apply_choices(charter, config);
}

bool charter_has_recipe_of(const cJSON *charter, const struct job *job)
{
    return json_is_word(json_find(charter, "recipe"), fingerprint_recipe(job).text);
}

void charter_compare_devices(const cJSON *charter, const struct job *job)
{
    const cJSON *first = json_find(charter, "devices");
    if (!json_is_word(first, kind_of(&job->devices)))
        observer_note(
            job->observer, NOTE_WARNING,
            "some slices come from the %s and others from the %s; they differ in rounding, so no single "
            "run gives the same bits",
            first->valuestring, kind_of(&job->devices));
}
