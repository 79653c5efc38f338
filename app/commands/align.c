/* `fdkrecon align`: measures the centre of rotation, the axis tilt and the direction. --sweep also draws a
 * slice at several centres. */
#include "app/commands/commands.h"
#include "io/result/companion.h"
#include "job/autos.h"
#include "job/prepare.h"
#include "run/sweep.h"

#include <stdlib.h>
#include <string.h>

static bool parse_range(const char *text, struct sweep_range *range, struct error *error)
{
    double numbers[3] = {0};
    const char *rest = text;
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(numbers); i++) {
        char *end = NULL;
        numbers[i] = strtod(rest, &end);
        ok = end != rest && *end == (i < 2 ? ':' : '\0');
        rest = end + 1;
    }
    const double count = floor((numbers[1] - numbers[0]) / numbers[2] + 1e-9) + 1;
    if (!ok || !(count >= 1 && count <= MOST_SWEEP_OFFSETS) || !isfinite(numbers[2]))
        return REFUSE(error,
                      "--sweep=%s: give FROM:TO:STEP in pixels, for up to %d offsets, as in --sweep=-4:4:1",
                      text, MOST_SWEEP_OFFSETS);
    *range = (struct sweep_range){numbers[0], numbers[2], (int)count};
    return true;
}

/* The sweep's picture goes next to the output and is named after it; without an output, next to the config.
 */
static char *sheet_path(const struct config *config)
{
    return config->output.path ? result_companion_path(config->output.path, ".sweep.png")
                               : path_within(config->folder, "sweep.png");
}

static void print_estimate(struct console *console, const char *key, const struct estimate *estimate,
                           struct short_text stated)
{
    if (estimate->is_confident)
        console_print(console, "%-16s %.3f +- %.3f%s", key, estimate->value, estimate->uncertainty,
                      stated.text);
    else
        console_print(console, "%-16s not found from the projections; %g is kept%s", key, estimate->value,
                      stated.text);
}

static cJSON *show_alignment(const struct geometry_config *geometry, const struct alignment *found,
                             struct console *console)
{
    const char *direction = direction_word(found->direction);
    print_estimate(console, "axis_offset_px", &found->axis_offset_px,
                   autos_beside_number(geometry, geometry->stated.axis_offset_px));
    print_estimate(console, "axis_tilt_deg", &found->axis_tilt_deg,
                   autos_beside_number(geometry, geometry->stated.axis_tilt_deg));
    console_print(console,
                  found->is_direction_confident ? "%-16s \"%s\"%s"
                                                : "%-16s not found from the projections; \"%s\" is kept%s",
                  "direction", direction, autos_beside_direction(geometry).text);

    cJSON *confident = json_with(cJSON_CreateObject(), "axis_offset_px",
                                 cJSON_CreateBool(found->axis_offset_px.is_confident));
    confident = json_with(confident, "axis_tilt_deg", cJSON_CreateBool(found->axis_tilt_deg.is_confident));
    confident = json_with(confident, "direction", cJSON_CreateBool(found->is_direction_confident));
    cJSON *uncertainty =
        json_with(cJSON_CreateObject(), "axis_offset_px", json_number(found->axis_offset_px.uncertainty));
    uncertainty = json_with(uncertainty, "axis_tilt_deg", json_number(found->axis_tilt_deg.uncertainty));

    cJSON *result = json_with_number(cJSON_CreateObject(), "axis_offset_px", found->axis_offset_px.value);
    result = json_with_number(result, "axis_tilt_deg", found->axis_tilt_deg.value);
    result = json_with(result, "direction", cJSON_CreateString(direction));
    return json_with(json_with(result, "confident", confident), "uncertainty", uncertainty);
}

bool command_align(const struct config *config, struct console *console, struct error *error)
{
    const struct options *options = console->options;
    struct sweep_range range = {0};
    if (options->sweep_range && !parse_range(options->sweep_range, &range, error))
        return false;
    struct job job;
    struct alignment found;
    char *path = options->sweep ? sheet_path(config) : NULL;
    if (path && !config->output.overwrite && !result_companion_check(path, error)) {
        free(path);
        return false;
    }
    bool ok = job_open(config, &console->observer, options->sweep, &job, error) &&
              autos_measure_alignment(&job, &found, error);
    if (ok && options->sweep) {
        observer_stage(&console->observer, "drawing the sweep");
        ok = (path || OUT_OF_MEMORY(error, "a file's name")) && sweep_draw(&job, &found, range, path, error);
        observer_stage(&console->observer, NULL);
    }
    if (ok) {
        cJSON *result = show_alignment(&config->geometry, &found, console);
        if (path) {
            console_print(console, "%-16s %s", "sweep", path);
            result = json_with(result, "sweep", cJSON_CreateString(path));
        }
        ok = console_print_json(console, result, error);
    }
    free(path);
    job_free(&job);
    return ok;
}
