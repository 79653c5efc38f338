#include "engine/slabs.h"

/* A group outside the mask is only written, which takes about this share of a computed one's time. */
static const double BLANK_GROUP_WORK = 0.25;

enum slice_state { SLICE_ABSENT, SLICE_UNWANTED, SLICE_WANTED };

static struct span slice_of(const struct parameters *parameters, int group, int part)
{
    return slice_group_slices(parameters, (struct span){group, 1}, part);
}

static enum slice_state state_at(const struct parameters *parameters, const bool *wanted, int group, int part)
{
    const struct span slice = slice_of(parameters, group, part);
    return slice.count == 0 ? SLICE_ABSENT : !wanted || wanted[slice.first] ? SLICE_WANTED : SLICE_UNWANTED;
}

static bool is_wanted(const struct parameters *parameters, const bool *wanted, int group)
{
    for (int part = 0; part < SLAB_PARTS; part++)
        if (state_at(parameters, wanted, group, part) == SLICE_WANTED)
            return true;
    return false;
}

int slabs_wanted_groups(const struct parameters *parameters, const bool *wanted)
{
    const int group_count = slice_group_count(parameters);
    int count = wanted ? 0 : group_count;
    for (int group = 0; wanted && group < group_count; group++)
        count += is_wanted(parameters, wanted, group);
    return count;
}

static double work_at(const struct parameters *parameters, const bool *wanted, int group)
{
    double work = 0;
    for (int part = 0; part < SLAB_PARTS; part++)
        if (state_at(parameters, wanted, group, part) == SLICE_WANTED) {
            const int slice = slice_of(parameters, group, part).first;
            work = fmax(work, span_holds(parameters->mask.slices, slice) ? 1 : BLANK_GROUP_WORK);
        }
    return work;
}

/* A group goes to the share in which the middle of its work falls. */
void slabs_share(const struct parameters *parameters, const bool *wanted, int index, int count, bool *share)
{
    const int group_count = slice_group_count(parameters);
    double total = 0, before = 0;
    for (int group = 0; group < group_count; group++)
        total += work_at(parameters, wanted, group);
    for (int group = 0; group < group_count; group++) {
        const double work = work_at(parameters, wanted, group);
        const bool is_own = work > 0 && (int)((before + work / 2) / total * count) == index;
        before += work;
        for (int part = 0; part < SLAB_PARTS; part++) {
            const enum slice_state state = state_at(parameters, wanted, group, part);
            if (state != SLICE_ABSENT)
                share[slice_of(parameters, group, part).first] = is_own && state == SLICE_WANTED;
        }
    }
}

struct slab slab_thinned(const struct parameters *parameters, const struct footprint *footprint,
                         const struct slab *slab, int groups)
{
    const struct span computed = slab_computed_groups(parameters, slab);
    const int count = int_min(groups, computed.count);
    bool has_part[SLAB_PARTS];
    for (int part = 0; part < SLAB_PARTS; part++)
        has_part[part] = slab->parts[part].slices.count > 0;
    return slab_create(parameters, footprint,
                       (struct span){computed.first + (computed.count - count) / 2, count}, has_part);
}

static int next_height(const struct parameters *parameters, const struct slab_sizing *sizing,
                       const struct slab_walk *walk)
{
    const int total = int_max(walk->groups_wanted, 1), taken = walk->groups_taken;
    if (sizing->even_slabs > 0) {
        /* Slab i ends after total (i + 1) / count groups. */
        const int count = int_clamp(sizing->even_slabs, divide_up(total, sizing->most_groups), total);
        const int64_t index = ((int64_t)(taken + 1) * count - 1) / total;
        return (int)(total * (index + 1) / count) - taken;
    }
    int height = sizing->most_groups;
    if (sizing->tapering_devices > 0) {
        /* Guided self-scheduling: a slab takes half of each device's share of what is left. */
        const int share =
            round_up((total - taken) / (2 * sizing->tapering_devices), slice_group_multiple(parameters));
        height = int_min(height, int_max(share, sizing->fewest_groups));
    }
    return int_min(height, total - taken);
}

/* Whether a group can join a slab whose parts have these states so far, and if so updates them. A part is one
 * range of slices, so it must be wanted all through the slab, or not at all. */
static bool try_to_extend(const struct parameters *parameters, const bool *wanted, int group,
                          enum slice_state states[SLAB_PARTS])
{
    enum slice_state next[SLAB_PARTS];
    for (int part = 0; part < SLAB_PARTS; part++) {
        next[part] = state_at(parameters, wanted, group, part);
        if (next[part] != SLICE_ABSENT && states[part] != SLICE_ABSENT && next[part] != states[part])
            return false;
    }
    if (!is_wanted(parameters, wanted, group))
        return false;
    for (int part = 0; part < SLAB_PARTS; part++)
        states[part] = next[part] == SLICE_ABSENT ? states[part] : next[part];
    return true;
}

bool slab_walk_next(const struct parameters *parameters, const struct footprint *footprint,
                    const struct slab_sizing *sizing, struct slab_walk *walk)
{
    if (walk->count == 0)
        walk->groups_wanted = slabs_wanted_groups(parameters, sizing->wanted);
    if (walk->groups_taken == walk->groups_wanted)
        return false;
    struct span groups = {walk->next_group, 0};
    while (!is_wanted(parameters, sizing->wanted, groups.first))
        groups.first++;
    enum slice_state states[SLAB_PARTS] = {SLICE_ABSENT};
    const int height = next_height(parameters, sizing, walk);
    while (groups.count < height && try_to_extend(parameters, sizing->wanted, span_end(groups), states))
        groups.count++;

    bool has_part[SLAB_PARTS];
    for (int part = 0; part < SLAB_PARTS; part++)
        has_part[part] = states[part] == SLICE_WANTED;
    walk->slab = slab_create(parameters, footprint, groups, has_part);
    walk->count++;
    walk->next_group = span_end(groups);
    walk->groups_taken += groups.count;
    return true;
}
