#include "kernels/slab.h"

#include "kernels/pixel.h"
#include "kernels/slice_texels.h"

bool parameters_choose_layout(struct parameters *parameters, const struct footprint *footprint,
                              struct texel_request request, struct error *error)
{
    struct row_parameters *row = &parameters->row;
    const struct grid grid = grid_unturned(parameters->grid);
    request.grid = &grid;
    request.slices = parameters->mask.slices;
    request.slice_voxels = parameters->mask.slice_voxels;
    request.detector_px[0] = row->columns;
    request.detector_px[1] = row->filtered_rows;
    request.sampled_px[0] = row->kept_columns;
    request.sampled_px[1] = footprint_rows(footprint, parameters->mask.slices, row->filtered_rows);
    if (!texel_layout_choose(&request, &parameters->layout, error))
        return false;
    row->kept_columns = span_widened(row->kept_columns, slice_texels_halo(&parameters->layout, 0));
    return true;
}

int slab_slice_multiple(const struct parameters *parameters)
{
    return THREAD_SLICES_OF(parameters->layout.kind);
}

/* The raw rows that filtered rows depend on: resampling, averaging and pixel repair each add a margin. */
struct span slab_raw_rows_of(const struct row_parameters *row, struct span filtered)
{
    if (filtered.count == 0)
        return filtered;
    const int first = int_clamp(filtered.first + row->row_reach.first, 0, row->rows - 1);
    const int end = int_clamp(span_end(filtered) - 1 + span_end(row->row_reach), 1, row->rows);
    const int reach = repair_reach_rows(&row->repair) + row->box.reach;
    return span_between(int_max(first - reach, 0), int_min(end + reach, row->rows));
}

/* Texels of neighbouring slices draw on a halo of rows, also for voxels that project just beyond the
 * detector. So the footprint is taken on a detector that is taller by that halo. */
static struct span sampled_rows(const struct parameters *parameters, const struct footprint *footprint,
                                struct span slices)
{
    const int rows = parameters->row.filtered_rows, halo = slice_texels_halo(&parameters->layout, 1);
    struct span touched =
        footprint_rows(footprint, span_overlap(slices, parameters->mask.slices), rows + 2 * halo);
    touched.first -= halo;
    return span_overlap(span_widened(touched, halo), (struct span){0, rows});
}

/* `rows` without the `earlier` ones. Bands move monotonically with the slice, so what is left is one range.
 */
static struct span new_rows(struct span rows, struct span earlier)
{
    if (earlier.count == 0)
        return rows;
    return rows.first < earlier.first ? span_between(rows.first, int_min(span_end(rows), earlier.first))
                                      : span_between(int_max(rows.first, span_end(earlier)), span_end(rows));
}

static struct span views_of(const struct parameters *parameters, struct span slices)
{
    const struct height_weights *heights = &parameters->heights;
    return height_weights_views(
        heights,
        height_weights_levels(heights, &parameters->grid, span_overlap(slices, parameters->mask.slices)));
}

/* The views at a slab's ends are filtered again for its neighbours. In a slab of twice the height that a view
 * sees, they add at most a half, so the memory need not grow with the length of a helix or a stack. */
int slab_most_slices(const struct parameters *parameters)
{
    enum { LEAST_SLICES = 64 };
    const struct height_weights *heights = &parameters->heights;
    const double seen_mm = heights->orbit.seen.top_mm - heights->orbit.seen.bottom_mm;
    return height_weights_apply(heights)
               ? (int)fmin(fmax(2 * seen_mm / parameters->grid.voxel_mm[2], LEAST_SLICES),
                           parameters->grid.size[2])
               : 0;
}

/* In a stack or a helix, a slab takes all rows of some views. On a circle, it takes some rows of all views.
 */
struct slab slab_create(const struct parameters *parameters, const struct footprint *footprint,
                        struct span slices)
{
    const struct span rows = sampled_rows(parameters, footprint, slices);
    if (height_weights_apply(&parameters->heights)) {
        const struct span views = views_of(parameters, slices);
        return (struct slab){slices,
                             span_overlap(slices, parameters->mask.slices),
                             slab_raw_rows_of(&parameters->row, rows),
                             rows,
                             rows,
                             views,
                             new_rows(views, views_of(parameters, (struct span){0, slices.first}))};
    }
    /* All lower slices count as earlier, in this run or not, so that the counts of MPI ranks and of resumed
     * runs add up too. */
    const struct span earlier = sampled_rows(parameters, footprint, (struct span){0, slices.first});
    return (struct slab){.slices = slices,
                         .computed_slices = span_overlap(slices, parameters->mask.slices),
                         .raw_rows = slab_raw_rows_of(&parameters->row, rows),
                         .filtered_rows = rows,
                         .counted_rows = new_rows(rows, earlier),
                         .views = view_order_all(parameters),
                         .counted_views = view_order_all(parameters)};
}

int slab_view_count(const struct parameters *parameters, const struct slab *slab)
{
    int count = 0;
    for (int i = slab->views.first; i < span_end(slab->views); i++)
        count += view_order_at(parameters, i) != NO_VIEW;
    return count;
}
