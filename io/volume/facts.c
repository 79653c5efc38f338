#include "io/volume/facts.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Lengths beyond this, like those that are not numbers, count as not given. */
static const double LONGEST_MM = 1e30;

bool facts_set_size(struct volume_facts *facts, const char *path, const double size[3], struct error *error)
{
    for (int axis = 0; axis < 3; axis++) {
        const int longest = axis == 2 ? IMAGE_MOST_PAGES : IMAGE_LONGEST_SIDE;
        if (!(size[axis] >= 1 && size[axis] <= longest && size[axis] == floor(size[axis])))
            return REFUSE(error, "%s claims to have %g voxels along %c; from 1 to %d can be read", path,
                          size[axis], "xyz"[axis], longest);
        facts->grid.size[axis] = (int)size[axis];
    }
    facts_set_steps(facts, NULL, NULL);
    return image_check_size(path, (uint32_t)size[0], (uint32_t)size[1], error);
}

void facts_set_type_name(struct volume_facts *facts, const char *stored_type)
{
    static const char *const names[] = {[VOXEL_FLOAT32] = "float32",
                                        [VOXEL_UINT16] = "uint16",
                                        [VOXEL_UINT8] = "uint8",
                                        [VOXEL_INT16] = "int16"};
    snprintf(facts->stored_type, sizeof facts->stored_type, "%s", stored_type);
    facts->encoding.type = VOXEL_FLOAT32;
    for (int type = 0; type < COUNT_OF(names); type++)
        if (strcmp(stored_type, names[type]) == 0)
            facts->encoding.type = (enum voxel_type)type;
    facts_set_scale(facts, 1, 0);
    facts->has_range = false;
}

void facts_set_type(struct volume_facts *facts, struct stored_type type)
{
    struct image_format format;
    stored_type_describe(type, &format);
    facts_set_type_name(facts, format.stored_type);
}

void facts_set_scale(struct volume_facts *facts, double slope, double intercept)
{
    struct encoding *encoding = &facts->encoding;
    facts->slope = slope;
    facts->intercept = intercept;
    facts->has_range = encoding->type != VOXEL_FLOAT32;
    if (facts->has_range) {
        encoding->range[0] = intercept + slope * voxel_type_least(encoding->type);
        encoding->range[1] = intercept + slope * voxel_type_greatest(encoding->type);
    }
}

void facts_set_steps(struct volume_facts *facts, double steps_mm[3][3], const double origin_mm[3])
{
    struct grid *grid = &facts->grid;
    facts->has_spacing = steps_mm != NULL;
    facts->has_origin = origin_mm != NULL;
    for (int axis = 0; origin_mm && axis < 3; axis++)
        facts->has_origin &= fabs(origin_mm[axis]) < LONGEST_MM;
    double axes[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    for (int axis = 0; axis < 3; axis++) {
        const double length_mm =
            steps_mm ? hypot(hypot(steps_mm[axis][0], steps_mm[axis][1]), steps_mm[axis][2]) : 0;
        const bool is_given = steps_mm && length_mm > 0 && length_mm < LONGEST_MM;
        facts->has_spacing &= is_given;
        grid->voxel_mm[axis] = is_given ? length_mm : 1;
        for (int i = 0; is_given && i < 3; i++)
            axes[axis][i] = steps_mm[axis][i] / length_mm;
    }
    *grid = grid_unturned(*grid);
    facts->is_skewed = !grid_set_axes(grid, axes);
    memset(grid->center_mm, 0, sizeof grid->center_mm);
    const struct grid_frame centred = grid_frame_of(grid);
    for (int axis = 0; axis < 3; axis++)
        grid->center_mm[axis] =
            (origin_mm && facts->has_origin ? origin_mm[axis] : 0) - centred.origin_mm[axis];
}

void facts_set_spacing(struct volume_facts *facts, const double spacing_mm[3], const double origin_mm[3])
{
    double steps_mm[3][3] = {{0}};
    for (int axis = 0; spacing_mm && axis < 3; axis++)
        steps_mm[axis][axis] = spacing_mm[axis];
    facts_set_steps(facts, steps_mm, origin_mm);
}

void notes_add(struct header *header, const char *sign, const struct encoding *encoding)
{
    header_add(header, "fdkrecon%s%d\nvalue_unit%s%s\n", sign, NOTES_VERSION, sign, encoding_unit(encoding));
    if (encoding->water_per_mm > 0)
        header_add(header, "water_per_mm%s%s\n", sign, number_text(encoding->water_per_mm).text);
    if (encoding->type != VOXEL_FLOAT32)
        header_add(header, "value_range%s%s %s\n", sign, number_text(encoding->range[0]).text,
                   number_text(encoding->range[1]).text);
}

bool notes_take(const char *path, double version, double water_per_mm, const double range[2],
                struct volume_facts *facts, struct error *error)
{
    if (version != NOTES_VERSION)
        return REFUSE(error, "%s has a header of version %g, and this fdkrecon knows %d; use a newer one",
                      path, version, NOTES_VERSION);
    struct encoding *encoding = &facts->encoding;
    facts->is_ours = true;
    encoding->water_per_mm = water_per_mm > 0 ? water_per_mm : 0;
    if (range && encoding->type != VOXEL_FLOAT32) {
        memcpy(encoding->range, range, sizeof encoding->range);
        facts->slope = encoding_slope(encoding);
        facts->intercept = encoding_intercept(encoding);
        facts->has_range = true;
    }
    return (isfinite(encoding->water_per_mm) && isfinite(facts->slope)) ||
           REFUSE(error, "%s has a value_range or a water_per_mm too large to hold; copy or export it again",
                  path);
}

bool notes_read(const char *path, const char *text, struct volume_facts *facts, struct error *error)
{
    double version = 0, water_per_mm = 0, range[2];
    if (!header_numbers(text, "fdkrecon", 1, &version))
        return true;
    if (header_value_is(text, "value_unit", "HU") &&
        !(header_numbers(text, "water_per_mm", 1, &water_per_mm) && water_per_mm > 0))
        return REFUSE(error, "%s is in HU, but its header has lost water_per_mm; copy or export it again",
                      path);
    return notes_take(path, version, water_per_mm,
                      header_numbers(text, "value_range", 2, range) ? range : NULL, facts, error);
}

static void replace_all(char *text, char from, char to)
{
    for (char *at = strchr(text, from); at; at = strchr(at + 1, from))
        *at = to;
}

const char *notes_on_one_line(struct header *notes)
{
    notes->text[--notes->bytes] = '\0';
    replace_all(notes->text, '\n', ';');
    return notes->text;
}

bool notes_read_one_line(const char *path, char *line, struct volume_facts *facts, struct error *error)
{
    replace_all(line, ';', '\n');
    return notes_read(path, line, facts, error);
}
