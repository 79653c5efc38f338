#include "recon/slabs.h"

#include "kernels/pixel.h"
#include "kernels/tiling.h"

/* A levelled row crosses the image's rows, and interpolates between four of them. Repairs look farther still.
 */
static struct span raw_rows_of(const struct row_recipe *row, struct span filtered)
{
    if (filtered.count == 0)
        return filtered;
    const int first =
        int_clamp(filtered.first - (row->extra_rows ? 2 * row->extra_rows + 1 : 0), 0, row->rows - 1);
    const int end = int_clamp(span_end(filtered) + (row->extra_rows ? 2 : 0), 1, row->rows);
    const int reach = repair_reach_rows(&row->repair);
    return span_between(int_max(first - reach, 0), int_min(end + reach, row->rows));
}

struct slab slab_of_slices(const struct recipe *recipe, const struct footprint *footprint, struct span slices)
{
    const struct span computed = span_overlap(slices, recipe->mask.slices);
    const struct span filtered = footprint_rows(footprint, computed, recipe_filtered_rows(recipe));
    return (struct slab){slices, computed, raw_rows_of(&recipe->row, filtered), filtered, filtered};
}

static int next_height(const struct cutting *cutting, int size, int first, int index)
{
    if (cutting->even_slabs > 0) {
        const int count = int_clamp(cutting->even_slabs, divide_up(size, cutting->most_slices), size);
        return (int)((int64_t)size * (index + 1) / count) - first;
    }
    int height = cutting->most_slices;
    if (cutting->tapering_devices > 0) {
        const int share = round_up((size - first) / (2 * cutting->tapering_devices), THREAD_SLICES);
        height = int_min(height, int_max(share, cutting->fewest_slices));
    }
    return int_min(height, size - first);
}

bool slab_walk_next(const struct recipe *recipe, const struct footprint *footprint,
                    const struct cutting *cutting, struct slab_walk *walk)
{
    const int size = recipe->grid.size[2], first = span_end(walk->slab.slices);
    if (first >= size)
        return false;
    walk->slab = slab_of_slices(recipe, footprint,
                                (struct span){first, next_height(cutting, size, first, walk->count++)});

    /* Bands move steadily one way, so the rows that are new lie to one side of those met so far. */
    const struct span rows = walk->slab.filtered_rows, met = walk->rows_so_far;
    if (met.count > 0)
        walk->slab.counted_rows = rows.first < met.first
                                      ? span_between(rows.first, int_min(span_end(rows), met.first))
                                      : span_between(int_max(rows.first, span_end(met)), span_end(rows));
    walk->rows_so_far = span_hull(met, rows);
    return true;
}
