#include "kernels/slab.h"

#include "kernels/pixel.h"

/* The slice of group 0 in the first part. */
static int first_upper_slice(const struct parameters *parameters)
{
    return parameters->layout.symmetry.is_mirrored ? (parameters->layout.mirror_sum + 1) / 2 : 0;
}

int slice_group_count(const struct parameters *parameters)
{
    const int first = first_upper_slice(parameters), above = parameters->grid.size[2] - first;
    return parameters->layout.symmetry.is_mirrored ? int_max(above, parameters->layout.mirror_sum - first + 1)
                                                   : above;
}

int slice_group_size(const struct parameters *parameters)
{
    return parameters->layout.symmetry.is_mirrored ? 2 : 1;
}

int slice_group_multiple(const struct parameters *parameters)
{
    return THREAD_GROUPS_OF(parameters->layout.symmetry.turns, parameters->layout.symmetry.is_mirrored);
}

/* A slice that lies in the source's plane is its own mirror image, and belongs to the first part. */
struct span slice_group_slices(const struct parameters *parameters, struct span groups, int part)
{
    const int first = first_upper_slice(parameters);
    const struct span upper = {first + groups.first, groups.count};
    if (part == 0)
        return span_overlap(upper, (struct span){0, parameters->grid.size[2]});
    return span_overlap(span_mirrored(upper, parameters->layout.mirror_sum), (struct span){0, first});
}

/* The raw rows that filtered rows depend on: resampling, averaging and pixel repair each add a margin. */
static struct span raw_rows_of(const struct row_parameters *row, struct span filtered)
{
    if (filtered.count == 0)
        return filtered;
    const int first = int_clamp(filtered.first + row->row_reach.first, 0, row->rows - 1);
    const int end = int_clamp(span_end(filtered) - 1 + span_end(row->row_reach), 1, row->rows);
    const int reach = repair_reach_rows(&row->repair) + row->box.reach;
    return span_between(int_max(first - reach, 0), int_min(end + reach, row->rows));
}

static struct span sampled_rows(const struct parameters *parameters, const struct footprint *footprint,
                                struct span slices)
{
    return footprint_rows(footprint, span_overlap(slices, parameters->mask.slices),
                          parameters->row.filtered_rows);
}

/* The two parts' bands overlap near the source's plane, so each counts pixels only in its own half. */
static struct span own_rows(const struct parameters *parameters, const struct footprint *footprint, int part)
{
    const int rows = parameters->row.filtered_rows;
    if (!parameters->layout.symmetry.is_mirrored)
        return (struct span){0, rows};
    const bool has_top_first = footprint->least_row_px[FOOTPRINT_KNOTS - 1] < footprint->least_row_px[0];
    return has_top_first == (part == 0) ? span_between(0, rows / 2) : span_between(rows / 2, rows);
}

/* `rows` without the `earlier` ones. Bands move monotonically with the group, so what is left is one range.
 */
static struct span new_rows(struct span rows, struct span earlier)
{
    if (earlier.count == 0)
        return rows;
    return rows.first < earlier.first ? span_between(rows.first, int_min(span_end(rows), earlier.first))
                                      : span_between(int_max(rows.first, span_end(earlier)), span_end(rows));
}

struct slab slab_create(const struct parameters *parameters, const struct footprint *footprint,
                        struct span groups, const bool has_part[SLAB_PARTS])
{
    struct slab slab = {.views = view_order_all(parameters)};
    for (int i = 0; i < SLAB_PARTS; i++) {
        if (!has_part[i])
            continue;
        const struct span slices = slice_group_slices(parameters, groups, i),
                          rows = sampled_rows(parameters, footprint, slices);
        const struct span live = span_overlap(rows, parameters->row.live_rows);
        /* All lower groups count as earlier, in this run or not, so that the counts of MPI ranks and of
         * resumed runs add up too. */
        const struct span earlier = sampled_rows(
            parameters, footprint, slice_group_slices(parameters, (struct span){0, groups.first}, i));
        slab.parts[i] = (struct slab_part){
            slices, span_overlap(slices, parameters->mask.slices), raw_rows_of(&parameters->row, live), live,
            span_overlap(new_rows(live, earlier), own_rows(parameters, footprint, i))};
        slab.buffer_rows =
            span_hull(slab.buffer_rows, i ? span_mirrored(rows, parameters->row.filtered_rows - 1) : rows);
    }
    return slab;
}

struct span slab_computed_groups(const struct parameters *parameters, const struct slab *slab)
{
    const struct span upper = slab_upper_slices(parameters, slab);
    return (struct span){upper.first - first_upper_slice(parameters), upper.count};
}

int slab_view_count(const struct parameters *parameters, const struct slab *slab)
{
    int count = 0;
    for (int i = slab->views.first; i < span_end(slab->views); i++)
        count += view_order_at(parameters, i) != NO_VIEW;
    return count;
}
