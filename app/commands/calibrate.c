/* `fdkrecon calibrate`: fits the geometry to a scan of balls, and prints it with its uncertainties. */
#include "align/balls/balls.h"
#include "app/commands/commands.h"
#include "job/prepare.h"

#include <stdlib.h>

#define FITTED(key)                                                                                          \
    {                                                                                                        \
#key, offsetof(struct scanner, key)                                                                  \
    }

static const struct fitted_key {
    const char *name;
    size_t member;
} KEYS[] = {FITTED(source_to_axis_mm), FITTED(source_to_detector_mm), FITTED(axis_offset_px),
            FITTED(row_offset_px),     FITTED(axis_tilt_deg),         FITTED(detector_yaw_deg),
            FITTED(detector_pitch_deg)};

static double *value_of(struct scanner *scanner, const struct fitted_key *key)
{
    return (double *)((char *)scanner + key->member);
}

/* 0 if the option is absent. */
static bool parse_distance(const char *text, double *distance_mm, struct error *error)
{
    char *end = NULL;
    *distance_mm = text ? strtod(text, &end) : 0;
    return !text || (*end == '\0' && *distance_mm > 0 && isfinite(*distance_mm)) ||
           REFUSE(error,
                  "--ball-distance %s: give the distance in mm between the centres of the two balls that lie "
                  "farthest apart, as in --ball-distance 20.003",
                  text);
}

/* Prints the keys, and adds `uncertainty` and `undetermined` to the result. Values are rounded to five
 * decimals, so that the printed figures are those of the JSON. */
static cJSON *show_keys(struct balls_result *found, struct console *console, cJSON *result)
{
    cJSON *uncertainties = cJSON_CreateObject(), *undetermined = cJSON_CreateArray();
    for (const struct fitted_key *key = KEYS; key < KEYS + COUNT_OF(KEYS); key++) {
        double *value = value_of(&found->scanner, key);
        const double uncertainty = text_rounded(fmax(*value_of(&found->uncertainty, key), 1e-5), 2);
        uncertainties = json_with_number(uncertainties, key->name, uncertainty);
        if (isfinite(uncertainty)) {
            *value = round(*value * 1e5) / 1e5 + 0.0;
            console_print(console, "%-22s %.5f +- %g", key->name, *value, uncertainty);
            continue;
        }
        undetermined = json_with(undetermined, NULL, cJSON_CreateString(key->name));
        console_print(console, "%-22s not determined%s; %g is kept", key->name,
                      key == KEYS ? " without --ball-distance" : " by this scan", *value);
        if (key != KEYS)
            observer_note(&console->observer, NOTE_WARNING,
                          "this scan does not determine geometry.%s; %g is kept, and the other values assume "
                          "it. More balls, larger ones, or balls farther from the axis and the central plane "
                          "would help",
                          key->name, *value);
    }
    console_print(console,
                  found->is_direction_found ? "%-22s \"%s\""
                                            : "%-22s not determined by this scan; \"%s\" is kept",
                  "direction", direction_word(found->direction));
    if (!found->is_direction_found)
        undetermined = json_with(undetermined, NULL, cJSON_CreateString("direction"));
    return json_with(json_with(result, "uncertainty", uncertainties), "undetermined", undetermined);
}

static cJSON *show_balls(const struct balls_result *found, struct console *console, cJSON *result)
{
    console_print(console, "%-22s %d in %d projections; balls %d and %d lie farthest apart, at %.4f mm",
                  "balls", found->ball_count, found->view_count, found->farthest[0] + 1,
                  found->farthest[1] + 1, found->farthest_mm);
    console_print(console, "%-22s %.2g px", "residual", found->residual_px);
    cJSON *balls = cJSON_CreateArray();
    for (int i = 0; i < found->ball_count; i++) {
        const struct vector centre = found->balls[i].center_mm;
        observer_note(&console->observer, NOTE_DETAIL,
                      "ball %d is at (%.4f, %.4f, %.4f) mm, from %d projections", i + 1, centre.x, centre.y,
                      centre.z, found->balls[i].view_count);
        cJSON *ball = json_with(cJSON_CreateObject(), "center_mm",
                                json_numbers((double[]){centre.x, centre.y, centre.z}, 3));
        balls = json_with(balls, NULL, json_with_number(ball, "projections", found->balls[i].view_count));
    }
    result = json_with_number(json_with(result, "balls", balls), "ball_distance_mm", found->farthest_mm);
    return json_with_number(result, "residual_px", found->residual_px);
}

/* The config's own section, with the fitted values. An offset or tilt that was not determined stays "auto" if
 * it was. */
static cJSON *geometry_section(struct config config, const struct balls_result *found)
{
    struct geometry_config *geometry = &config.geometry;
    geometry->scanner = found->scanner;
    if (found->is_direction_found)
        geometry->direction = found->direction;
    if (isfinite(found->uncertainty.axis_offset_px))
        geometry->axis_offset_origin = ORIGIN_GIVEN;
    if (isfinite(found->uncertainty.row_offset_px))
        geometry->row_offset_origin = ORIGIN_GIVEN;
    if (isfinite(found->uncertainty.axis_tilt_deg))
        geometry->axis_tilt_origin = ORIGIN_GIVEN;
    return config_section_to_json(&config, "geometry");
}

bool command_calibrate(const struct config *config, struct console *console, struct error *error)
{
    double distance_mm = 0;
    if (!parse_distance(console->options->ball_distance, &distance_mm, error))
        return false;
    if (geometry_has_poses(&config->geometry))
        return REFUSE(error, "calibrate fits distances and angles, and needs rough ones to start from; give "
                             "those in place of geometry.vectors or geometry.matrices");
    struct job job;
    struct balls_result found;
    bool ok = job_open(config, (struct job_supplies){.skips_devices = true}, &console->observer, &job, error);
    if (ok) {
        const struct balls_request request = {&job.config.geometry, &job.scan, &job.calibration,
                                              budget_host_bytes(&job.resources), distance_mm};
        ok = balls_calibrate(&request, job.resources.pool, &console->observer, &found, error);
    }
    if (ok) {
        cJSON *result = show_balls(&found, console, show_keys(&found, console, cJSON_CreateObject()));
        ok = console_print_json(console, json_with(result, "geometry", geometry_section(job.config, &found)),
                                error);
    }
    job_free(&job);
    return ok;
}
