#include "run/simulate/placed_phantom.h"

#include "geometry/field_of_view.h"
#include "geometry/orbit_analysis.h"
#include "io/file/file.h"
#include "io/result/companion.h"
#include "io/text/number_table.h"
#include "scan/poses.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool build(const struct config *config, struct placed_phantom *placed, struct error *error)
{
    const struct phantom *listed = &config->simulation.phantom.list;
    struct phantom *phantom = &placed->phantom;
    placed->kind = config->simulation.phantom.kind;
    phantom->shapes = calloc((size_t)int_max(listed->count, MOST_DESIGN_SHAPES), sizeof *phantom->shapes);
    if (!phantom->shapes)
        return OUT_OF_MEMORY(error, "the phantom");
    if (placed->kind == PHANTOM_LIST) {
        phantom->count = listed->count;
        memcpy(phantom->shapes, listed->shapes, (size_t)listed->count * sizeof *listed->shapes);
    } else {
        phantom->count = phantom_design(placed->kind, &placed->field, phantom->shapes);
    }
    return true;
}

static bool set_field(const double numbers[3], struct field_of_view *field, struct error *error)
{
    *field = (struct field_of_view){numbers[0], numbers[1], numbers[2]};
    return (field->radius_mm > 0 && field->top_mm > field->bottom_mm) ||
           REFUSE(error, "found %g, %g and %g; expected a radius above 0, a bottom, and a top above that",
                  numbers[0], numbers[1], numbers[2]);
}

/* The field of view to which a built-in phantom is scaled. Binning is ignored, so that one simulated scan can
 * be validated at any binning. */
static bool fit_field(const struct config *config, const struct pose *poses, int count,
                      const struct image_transform *transform, struct field_of_view *field,
                      struct error *error)
{
    const int *crop = config->projections.crop;
    const int columns = transform->whole_columns - crop[0] - crop[2],
              rows = transform->whole_rows - crop[1] - crop[3];
    const double shift_px[2] = {(crop[0] - crop[2]) / 2.0, (crop[1] - crop[3]) / 2.0};
    struct pose *cropped = calloc((size_t)count, sizeof *cropped);
    if (!cropped)
        return OUT_OF_MEMORY(error, "the poses");
    for (int i = 0; i < count; i++)
        cropped[i] = pose_cropped(poses[i], shift_px, 1);
    struct orbit whole = {0}, orbit = {0};
    const bool ok =
        orbit_analyse(poses, count, transform->whole_columns, transform->whole_rows, &whole, error) &&
        orbit_analyse(cropped, count, columns, rows, &orbit, error) && field_check_height(&orbit, error);
    *field = orbit.field;
    if (ok && config->simulation.phantom.kind == PHANTOM_SHEPP_LOGAN && orbit.climb_mm == 0) {
        /* The Shepp-Logan head keeps its proportions, and also its size unless the crop would cut it. */
        if (field->radius_mm >= DESIGN_REACH * whole.field.radius_mm)
            *field = whole.field;
    } else if (ok) {
        const struct sampled_region sampled_region = sampled_region_measure(&orbit, field->radius_mm);
        const struct field_of_view sampled =
            sampled_region_cylinder(&sampled_region, DESIGN_REACH * field->radius_mm);
        if (sampled.top_mm - sampled.bottom_mm > 0.25 * (field->top_mm - field->bottom_mm))
            *field = (struct field_of_view){field->radius_mm, sampled.bottom_mm, sampled.top_mm};
    }
    orbit_free(&whole);
    orbit_free(&orbit);
    free(cropped);
    return ok;
}

bool placed_phantom_fit(const struct config *config, const struct pose *poses, int count,
                        const struct image_transform *transform, struct placed_phantom *placed,
                        struct error *error)
{
    *placed = (struct placed_phantom){0};
    return fit_field(config, poses, count, transform, &placed->field, error) &&
           (!config->simulation.has_field || set_field(config->simulation.field_mm, &placed->field, error) ||
            WITHIN(error, "simulation.field_mm")) &&
           build(config, placed, error);
}

static char *record_path(const char *first_view_path)
{
    const char *name = path_name(first_view_path);
    return text_format("%.*s.%s.field", (int)(name - first_view_path), first_view_path, name);
}

static bool read_record(const char *path, struct field_of_view *field, struct error *error)
{
    double *numbers = NULL;
    int count = 0;
    const bool ok = number_table_read(path, 3, &numbers, &count, error) &&
                    (set_field(numbers, field, error) || WITHIN(error, "%s", path));
    free(numbers);
    return ok;
}

bool placed_phantom_load(const struct config *config, const char *first_view_path, int count,
                         const struct image_transform *transform, const struct observer *observer,
                         struct placed_phantom *placed, struct error *error)
{
    *placed = (struct placed_phantom){0};
    const bool is_fitted = config->simulation.phantom.kind != PHANTOM_LIST && !config->simulation.has_field;
    char *path = record_path(first_view_path);
    struct pose *poses = NULL;
    struct path_facts record;
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) && path_examine(path, &record, error);
    if (ok && is_fitted && record.exists) {
        ok = read_record(path, &placed->field, error) && build(config, placed, error);
    } else if (ok) {
        if (is_fitted)
            observer_note(
                observer, NOTE_WARNING,
                "this scan has no record of the phantom's size, so the phantom is scaled to the stated "
                "geometry, which hides any error of scale or height in that; give simulation.field_mm");
        ok = geometry_poses(&config->geometry, &count, transform->whole_columns, transform->whole_rows,
                            &poses, error) &&
             placed_phantom_fit(config, poses, count, transform, placed, error);
    }
    free(poses);
    free(path);
    return ok;
}

void placed_phantom_remove_record(const char *first_view_path)
{
    char *path = record_path(first_view_path);
    if (path)
        os_remove(path);
    free(path);
}

bool placed_phantom_save_record(const struct placed_phantom *placed, const char *first_view_path,
                                struct error *error)
{
    placed_phantom_remove_record(first_view_path);
    if (placed->kind == PHANTOM_LIST)
        return true;
    char *path = record_path(first_view_path);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    const struct field_of_view *field = &placed->field;
    char text[256] = "";
    text_append(text, sizeof text,
                "# format 1: simulation.field_mm of the %s phantom in this scan\n%.17g %.17g %.17g\n",
                phantom_kind_name(placed->kind), field->radius_mm, field->bottom_mm, field->top_mm);
    const bool ok = result_file_replace(path, text, strlen(text), error);
    free(path);
    return ok;
}

void placed_phantom_free(struct placed_phantom *placed)
{
    free(placed->phantom.shapes);
    *placed = (struct placed_phantom){0};
}
