#include "app/commands/info_volume.h"

#include "app/summary.h"

#include <math.h>

enum { FLOAT_DIGITS = 7 };

cJSON *info_rounded_json(const double *numbers, int count)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < count; i++)
        list = json_with(list, NULL, json_number(text_rounded(numbers[i], FLOAT_DIGITS)));
    return list;
}

/* To the digits that a float has at the grid's far edge, so that a centre of 0 is 0. */
static void find_positions(const struct grid *grid, double origin_mm[3], double center_mm[3])
{
    grid_origin_mm(grid, origin_mm);
    for (int axis = 0; axis < 3; axis++) {
        const double reach_mm = fabs(grid->center_mm[axis]) + grid->size[axis] * grid->voxel_mm[axis];
        const double step_mm = pow(10, ceil(log10(reach_mm)) - (FLOAT_DIGITS - 1));

        center_mm[axis] = round(grid->center_mm[axis] / step_mm) * step_mm + 0.0;
    }
}

void info_volume_print(const struct volume_facts *facts, struct console *console)
{
    const struct encoding *encoding = &facts->encoding;
    double origin_mm[3], center_mm[3];
    find_positions(&facts->grid, origin_mm, center_mm);
    if (facts->has_origin)
        console_print(console, "origin      %g, %g, %g mm (the first voxel's centre)", origin_mm[0],
                      origin_mm[1], origin_mm[2]);
    if (facts->is_turned)
        console_print(console, "axes        turned or mirrored");
    else if (facts->has_origin)
        console_print(console, "centre      %g, %g, %g mm", center_mm[0], center_mm[1], center_mm[2]);
    if (encoding->water_per_mm > 0)
        console_print(console, "unit        HU, with water at %g /mm", encoding->water_per_mm);
    else if (facts->is_ours)
        console_print(console, "unit        %s", encoding_unit(encoding));
    if (facts->has_range)
        console_print(console, "range       %.7g to %.7g, in steps of %.4g", encoding->range[0],
                      encoding->range[1], facts->slope);
}

cJSON *info_volume_json(cJSON *result, const struct volume_facts *facts)
{
    const struct encoding *encoding = &facts->encoding;
    double origin_mm[3], center_mm[3];
    find_positions(&facts->grid, origin_mm, center_mm);
    result = json_with(result, "size", cJSON_CreateIntArray(facts->grid.size, 3));
    if (facts->has_origin)
        result = json_with(result, "origin_mm", info_rounded_json(origin_mm, 3));
    if (facts->has_origin && !facts->is_turned)
        result = json_with(result, "center_mm", info_rounded_json(center_mm, 3));
    if (facts->is_ours)
        result = json_with(result, "unit", cJSON_CreateString(encoding_unit(encoding)));
    if (encoding->water_per_mm > 0)
        result = json_with_number(result, "water_per_mm", encoding->water_per_mm);
    return facts->has_range ? json_with(result, "range", json_numbers(encoding->range, 2)) : result;
}
