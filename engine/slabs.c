#include "engine/slabs.h"

#include <math.h>

/* A slice outside the mask is only written, which takes about this share of a computed one's time. */
static const double BLANK_SLICE_WORK = 0.25;

static bool is_wanted(const bool *wanted, int slice)
{
    return !wanted || wanted[slice];
}

int slabs_wanted_slices(const struct parameters *parameters, const bool *wanted)
{
    int count = wanted ? 0 : parameters->grid.size[2];
    for (int slice = 0; wanted && slice < parameters->grid.size[2]; slice++)
        count += wanted[slice];
    return count;
}

static double work_at(const struct parameters *parameters, const bool *wanted, int slice)
{
    return !is_wanted(wanted, slice) ? 0 : span_holds(parameters->mask.slices, slice) ? 1 : BLANK_SLICE_WORK;
}

/* A slice goes to the share in which the middle of its work falls. */
void slabs_share(const struct parameters *parameters, const bool *wanted, int index, int count, bool *share)
{
    double total = 0, before = 0;
    for (int slice = 0; slice < parameters->grid.size[2]; slice++)
        total += work_at(parameters, wanted, slice);
    for (int slice = 0; slice < parameters->grid.size[2]; slice++) {
        const double work = work_at(parameters, wanted, slice);
        share[slice] = work > 0 && (int)((before + work / 2) / total * count) == index;
        before += work;
    }
}

struct slab slab_thinned(const struct parameters *parameters, const struct footprint *footprint,
                         const struct slab *slab, int slices)
{
    const struct span computed = slab->computed_slices;
    const int count = int_min(slices, computed.count);
    return slab_create(parameters, footprint,
                       (struct span){computed.first + (computed.count - count) / 2, count});
}

int slab_height(const struct parameters *parameters, const struct slab_sizing *sizing,
                struct slab_place place)
{
    const int most = int_min(sizing->most_slices, place.adjacent), total = int_max(place.total, 1);
    if (sizing->even_slabs > 0) {
        /* Slab i ends after total (i + 1) / count slices. */
        const int count = int_clamp(sizing->even_slabs, divide_up(total, sizing->most_slices), total);
        const int64_t index = ((int64_t)(place.below + 1) * count - 1) / total;
        return int_min(most, (int)(total * (index + 1) / count) - place.below);
    }
    if (sizing->share <= 0)
        return most;
    /* Guided self-scheduling: a slab takes half of the worker's share of what is left. */
    const double fewest = sizing->fewest_slices * fmax(sizing->share, 1.0 / MOST_THINNING);
    const int height =
        round_up((int)ceil(fmax(place.free * sizing->share / 2, fewest)), slab_slice_multiple(parameters));
    /* A remainder of a few slices would need almost as many detector rows as a whole slab. */
    return place.adjacent - height < fewest / 2 ? most : int_min(height, most);
}

bool slab_walk_next(const struct parameters *parameters, const struct footprint *footprint,
                    const struct slab_sizing *sizing, struct slab_walk *walk)
{
    if (walk->count == 0)
        walk->slices_wanted = slabs_wanted_slices(parameters, sizing->wanted);
    if (walk->slices_taken == walk->slices_wanted)
        return false;
    struct span slices = {walk->next_slice, 0};
    while (!is_wanted(sizing->wanted, slices.first))
        slices.first++;
    const int left = walk->slices_wanted - walk->slices_taken;
    /* The first slabs of equal workers are equal. */
    const bool is_first_round = (walk->count + 0.5) * sizing->share < 1;
    int adjacent = sizing->wanted ? 0 : left;
    while (adjacent < left && sizing->wanted[slices.first + adjacent])
        adjacent++;
    slices.count = slab_height(parameters, sizing,
                               (struct slab_place){walk->slices_wanted, walk->slices_taken,
                                                   is_first_round ? walk->slices_wanted : left, adjacent});
    walk->slab = slab_create(parameters, footprint, slices);
    walk->count++;
    walk->next_slice = span_end(slices);
    walk->slices_taken += slices.count;
    return true;
}
