#include "engine/slabs.h"

#include "kernels/pixel.h"
#include "kernels/tiling.h"

/* A level outside the mask is only written, which takes about this share of a computed one's time. */
static const double BLANK_LEVEL_WORK = 0.25;

static int first_upper_slice(const struct parameters *parameters)
{
    return parameters->layout.symmetry.is_mirrored ? (parameters->layout.mirror_sum + 1) / 2 : 0;
}

static int level_count_of(const struct parameters *parameters)
{
    const int first = first_upper_slice(parameters), above = parameters->grid.size[2] - first;
    return parameters->layout.symmetry.is_mirrored ? int_max(above, parameters->layout.mirror_sum - first + 1)
                                                   : above;
}

/* A slice that lies in the plane is its own mirror image, and belongs to the first part. */
static struct span slices_of(const struct parameters *parameters, struct span levels, int part)
{
    const int first = first_upper_slice(parameters);
    const struct span upper = {first + levels.first, levels.count};
    if (part == 0)
        return span_overlap(upper, (struct span){0, parameters->grid.size[2]});
    return span_overlap(span_mirrored(upper, parameters->layout.mirror_sum), (struct span){0, first});
}

enum wish { WISH_NO_SLICE, WISH_UNWANTED, WISH_WANTED };

static enum wish wish_at(const struct parameters *parameters, const bool *wanted, int level, int part)
{
    const struct span slice = slices_of(parameters, (struct span){level, 1}, part);
    return slice.count == 0 ? WISH_NO_SLICE : !wanted || wanted[slice.first] ? WISH_WANTED : WISH_UNWANTED;
}

static bool is_wanted(const struct parameters *parameters, const bool *wanted, int level)
{
    return wish_at(parameters, wanted, level, 0) == WISH_WANTED ||
           wish_at(parameters, wanted, level, 1) == WISH_WANTED;
}

int slabs_wanted_levels(const struct parameters *parameters, const bool *wanted)
{
    const int level_count = level_count_of(parameters);
    int count = wanted ? 0 : level_count;
    for (int level = 0; wanted && level < level_count; level++)
        count += is_wanted(parameters, wanted, level);
    return count;
}

static double work_at(const struct parameters *parameters, const bool *wanted, int level)
{
    double work = 0;
    for (int part = 0; part < SLAB_PARTS; part++)
        if (wish_at(parameters, wanted, level, part) == WISH_WANTED) {
            const int slice = slices_of(parameters, (struct span){level, 1}, part).first;
            work = fmax(work, span_holds(parameters->mask.slices, slice) ? 1 : BLANK_LEVEL_WORK);
        }
    return work;
}

void slabs_share(const struct parameters *parameters, const bool *wanted, int index, int count, bool *share)
{
    const int level_count = level_count_of(parameters);
    double total = 0, before = 0;
    for (int level = 0; level < level_count; level++)
        total += work_at(parameters, wanted, level);
    for (int level = 0; level < level_count; level++) {
        const double work = work_at(parameters, wanted, level);
        const bool is_own = work > 0 && (int)((before + work / 2) / total * count) == index;
        before += work;
        for (int part = 0; part < SLAB_PARTS; part++) {
            const enum wish wish = wish_at(parameters, wanted, level, part);
            if (wish != WISH_NO_SLICE)
                share[slices_of(parameters, (struct span){level, 1}, part).first] =
                    is_own && wish == WISH_WANTED;
        }
    }
}

/* Resampling draws on rows above and below, and repairs look farther still. */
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

/* Each mirrored part counts only its own half of the detector. */
static struct span own_rows(const struct parameters *parameters, const struct footprint *footprint, int part)
{
    const int rows = parameters->row.filtered_rows;
    if (!parameters->layout.symmetry.is_mirrored)
        return (struct span){0, rows};
    const bool has_top_first = footprint->least_row_px[FOOTPRINT_KNOTS - 1] < footprint->least_row_px[0];
    return has_top_first == (part == 0) ? span_between(0, rows / 2) : span_between(rows / 2, rows);
}

/* Bands move steadily one way, so the rows that are new lie to one side of those that lower levels have. This
 * goes by levels, not by slabs, so that the counts of ranks and of resumed runs add up too. */
static struct span new_rows(struct span rows, struct span met)
{
    if (met.count == 0)
        return rows;
    return rows.first < met.first ? span_between(rows.first, int_min(span_end(rows), met.first))
                                  : span_between(int_max(rows.first, span_end(met)), span_end(rows));
}

static struct slab slab_of_levels(const struct parameters *parameters, const struct footprint *footprint,
                                  struct span levels, const enum wish wishes[SLAB_PARTS])
{
    struct slab slab = {0};
    for (int i = 0; i < SLAB_PARTS; i++) {
        if (wishes[i] != WISH_WANTED)
            continue;
        const struct span slices = slices_of(parameters, levels, i),
                          rows = sampled_rows(parameters, footprint, slices);
        const struct span live = span_overlap(rows, parameters->row.live_rows);
        const struct span met =
            sampled_rows(parameters, footprint, slices_of(parameters, (struct span){0, levels.first}, i));
        slab.parts[i] = (struct slab_part){
            slices, span_overlap(slices, parameters->mask.slices), raw_rows_of(&parameters->row, live), live,
            span_overlap(new_rows(live, met), own_rows(parameters, footprint, i))};
        slab.texture_rows =
            span_hull(slab.texture_rows, i ? span_mirrored(rows, parameters->row.filtered_rows - 1) : rows);
    }
    return slab;
}

struct slab slab_thinned(const struct parameters *parameters, const struct footprint *footprint,
                         const struct slab *slab, int levels)
{
    const struct span upper = parameters_upper_slices(parameters, slab);
    const int count = int_min(levels, upper.count);
    const struct span middle = {upper.first - first_upper_slice(parameters) + (upper.count - count) / 2,
                                count};
    enum wish wishes[SLAB_PARTS];
    for (int part = 0; part < SLAB_PARTS; part++)
        wishes[part] = slab->parts[part].slices.count ? WISH_WANTED : WISH_NO_SLICE;
    return slab_of_levels(parameters, footprint, middle, wishes);
}

static int next_height(const struct parameters *parameters, const struct cutting *cutting,
                       const struct slab_walk *walk)
{
    const int total = walk->levels_wanted, taken = walk->levels_taken;
    if (cutting->even_slabs > 0) {
        const int count = int_clamp(cutting->even_slabs, divide_up(total, cutting->most_levels), total);
        const int64_t index = ((int64_t)(taken + 1) * count - 1) / total;
        return (int)(total * (index + 1) / count) - taken;
    }
    int height = cutting->most_levels;
    if (cutting->tapering_devices > 0) {
        const int share =
            round_up((total - taken) / (2 * cutting->tapering_devices), thread_slices(parameters));
        height = int_min(height, int_max(share, cutting->fewest_levels));
    }
    return int_min(height, total - taken);
}

/* A part is wanted all through a slab, or not at all. */
static bool extends(const struct parameters *parameters, const bool *wanted, int level,
                    enum wish wishes[SLAB_PARTS])
{
    enum wish next[SLAB_PARTS];
    for (int part = 0; part < SLAB_PARTS; part++) {
        next[part] = wish_at(parameters, wanted, level, part);
        if (next[part] != WISH_NO_SLICE && wishes[part] != WISH_NO_SLICE && next[part] != wishes[part])
            return false;
    }
    if (!is_wanted(parameters, wanted, level))
        return false;
    for (int part = 0; part < SLAB_PARTS; part++)
        wishes[part] = next[part] == WISH_NO_SLICE ? wishes[part] : next[part];
    return true;
}

bool slab_walk_next(const struct parameters *parameters, const struct footprint *footprint,
                    const struct cutting *cutting, struct slab_walk *walk)
{
    if (walk->count == 0)
        walk->levels_wanted = slabs_wanted_levels(parameters, cutting->wanted);
    if (walk->levels_taken == walk->levels_wanted)
        return false;
    struct span levels = {walk->next_level, 0};
    while (!is_wanted(parameters, cutting->wanted, levels.first))
        levels.first++;
    enum wish wishes[SLAB_PARTS] = {WISH_NO_SLICE, WISH_NO_SLICE};
    const int height = next_height(parameters, cutting, walk);
    while (levels.count < height && extends(parameters, cutting->wanted, span_end(levels), wishes))
        levels.count++;

    walk->slab = slab_of_levels(parameters, footprint, levels, wishes);
    walk->count++;
    walk->next_level = span_end(levels);
    walk->levels_taken += levels.count;
    return true;
}
