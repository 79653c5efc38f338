#include "align/slots.h"

#include "core/vector.h"

#include <stdlib.h>

/* Slots beyond each end of an arc, for the taps of the interpolation. */
enum { PADDING = 3 };

static const double TURN_RAD = 2 * M_PI, SAME_ANGLE_RAD = 1e-5;

/* A hole of more steps than this makes a scan a short one. */
static const double LONGEST_BRIDGE_STEPS = 3.5;

/* On each side of a seam: the views that bridge it, and the most that a fan may call for. */
enum { SEAM_TAPS = 4, MOST_SEAM_VIEWS = 24 };

/* A wider gap cannot be bridged, and a wider overlap has enough rays that are measured twice. */
static const double WIDEST_SEAM_GAP_STEPS = 3.1, WIDEST_SEAM_OVERLAP_STEPS = 8;

struct stop {
    double angle_rad;
    int view;
    bool is_chosen;
};

static int compare_stops(const void *left, const void *right)
{
    const struct stop *a = left, *b = right;
    return a->angle_rad < b->angle_rad ? -1 : a->angle_rad > b->angle_rad ? 1 : a->view - b->view;
}

/* Leaves one view for each angle, by rising angle from the end of the widest gap. Returns how many. */
static int order_stops(const struct slots_request *request, struct stop *stops)
{
    for (int view = 0; view < request->view_count; view++) {
        const double angle_deg = fmod(fmod(request->angles_deg[view], 360) + 360, 360);
        stops[view] = (struct stop){to_radians(angle_deg), view, false};
    }
    qsort(stops, (size_t)request->view_count, sizeof *stops, compare_stops);
    double start_rad = stops[0].angle_rad;
    double widest_rad = start_rad + TURN_RAD - stops[request->view_count - 1].angle_rad;
    for (int i = 1; i < request->view_count; i++)
        if (stops[i].angle_rad - stops[i - 1].angle_rad > widest_rad + SAME_ANGLE_RAD) {
            widest_rad = stops[i].angle_rad - stops[i - 1].angle_rad;
            start_rad = stops[i].angle_rad;
        }
    for (int i = 0; i < request->view_count; i++)
        stops[i].angle_rad += (stops[i].angle_rad < start_rad ? TURN_RAD : 0) - start_rad;
    qsort(stops, (size_t)request->view_count, sizeof *stops, compare_stops);

    int count = 1;
    for (int i = 1; i < request->view_count; i++)
        if (stops[i].angle_rad > stops[count - 1].angle_rad + SAME_ANGLE_RAD)
            stops[count++] = stops[i];
    return count;
}

/* Settles everything but the views. Returns the number of slots before the skipped ones. */
static int lay_out(const struct slots_request *request, double last_rad, int stop_count, struct slots *slots)
{
    const double view_step_rad = last_rad / (stop_count - 1);
    slots->is_closed = last_rad > M_PI && TURN_RAD - last_rad < LONGEST_BRIDGE_STEPS * view_step_rad;
    slots->arc_rad = slots->is_closed ? TURN_RAD : last_rad;
    const double end_rad = slots->arc_rad - M_PI + 2 * request->half_fan_rad;
    if (end_rad <= 0)
        return 0;

    /* A whole number of the scan's own steps lets slots fall on views. */
    const double wanted_rad =
        fmax(fmin(slots->arc_rad, 2 * end_rad) / request->most_views, request->least_step_rad);
    const double stride = fmax(ceil(wanted_rad / view_step_rad - 0.1), 1);
    const int steps = (int)fmax(round((stop_count - !slots->is_closed) / stride), 2);
    slots->step_rad = slots->arc_rad / steps;
    if (slots->is_closed) {
        slots->count = steps;
        slots->beams = (struct span){0, steps};
        return steps;
    }
    const int end_slots = (int)ceil(end_rad / slots->step_rad) + 1 + 2 * PADDING;
    const int fan_steps = (int)ceil(request->half_fan_rad / slots->step_rad);
    slots->count = int_min(steps + 1 + 2 * PADDING, 2 * end_slots);
    slots->skipped = steps + 1 + 2 * PADDING - slots->count;
    slots->beams =
        span_between(-fan_steps, (int)floor((slots->arc_rad - M_PI) / slots->step_rad) + fan_steps + 1);
    return end_slots;
}

static double slot_angle_rad(const struct slots *slots, int slot, int first_end_slots)
{
    return slots->step_rad *
           (slot - (slots->is_closed ? 0 : PADDING) + (slot < first_end_slots ? 0 : slots->skipped));
}

/* The first of the two stops around an angle, or of the two nearest to it. */
static int stop_before(const struct stop *stops, int count, double angle_rad)
{
    int low = 0, high = count - 1;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(stops[middle].angle_rad <= angle_rad ? &low : &high) = middle;
    }
    return low;
}

static void choose_views(struct stop *stops, int stop_count, int first_end_slots, struct slots *slots)
{
    for (int slot = 0; slot < slots->count; slot++) {
        const double angle_rad = slot_angle_rad(slots, slot, first_end_slots);
        struct stop *before = &stops[stop_before(stops, stop_count, angle_rad)];
        before[before[1].angle_rad - angle_rad < angle_rad - before->angle_rad].is_chosen = true;
    }
    for (int i = 0; i < stop_count; i++)
        if (stops[i].is_chosen) {
            slots->views[slots->view_count] = stops[i].view;
            stops[slots->view_count++] = stops[i];
        }
    const int chosen = slots->view_count;
    stops[chosen] = (struct stop){.angle_rad = TURN_RAD};
    for (int slot = 0; slot < slots->count; slot++) {
        const double angle_rad = slot_angle_rad(slots, slot, first_end_slots);
        const int first = stop_before(stops, chosen + slots->is_closed, angle_rad);
        const double share =
            (angle_rad - stops[first].angle_rad) / (stops[first + 1].angle_rad - stops[first].angle_rad);
        slots->blends[slot] = (struct slot_blend){first, (first + 1) % chosen, (float)share};
    }
}

/* Takes views from one end of the arc inwards, no closer than the step. */
static void choose_seam_views(const struct stop *stops, int stop_count, int half, struct slots *slots)
{
    const int count = slots->count / 2, inwards = half ? -1 : 1;
    for (int taken = 0, skipped = 0, stop = half ? stop_count - 1 : 0; taken < count; stop += inwards) {
        const int slot = half ? slots->count - 1 - taken : taken;
        if (taken > 0 && count + skipped < stop_count / 2 &&
            fabs(stops[stop].angle_rad - slots->seam_angles_rad[slot - inwards]) < 0.75 * slots->step_rad) {
            skipped++;
            continue;
        }
        slots->seam_angles_rad[slot] = stops[stop].angle_rad;
        slots->views[slot] = stops[stop].view;
        slots->blends[slot] = (struct slot_blend){slot, slot, 0};
        taken++;
    }
}

static bool create_for_seam(const struct slots_request *request, const struct stop *stops, int stop_count,
                            struct slots *slots, struct error *error)
{
    if (stop_count < 2 * SEAM_TAPS)
        return true;
    const double arc_rad = stops[stop_count - 1].angle_rad,
                 step_rad = fmax(arc_rad / (stop_count - 1), request->least_step_rad);
    const double overlap_steps = (arc_rad - M_PI) / step_rad, fan_steps = request->half_fan_rad / step_rad;
    if (overlap_steps < -WIDEST_SEAM_GAP_STEPS || overlap_steps > WIDEST_SEAM_OVERLAP_STEPS)
        return true;
    const double reach_steps = fmin(fmax(overlap_steps / 2 + fan_steps, 0), MOST_SEAM_VIEWS - SEAM_TAPS);
    const int count = 2 * int_min(SEAM_TAPS + (int)reach_steps, stop_count / 2);
    *slots = (struct slots){.arc_rad = arc_rad,
                            .step_rad = step_rad,
                            .count = count,
                            .blends = calloc((size_t)count, sizeof *slots->blends),
                            .views = calloc((size_t)count, sizeof *slots->views),
                            .view_count = count,
                            .beams = {0, 1},
                            .seam_taps = SEAM_TAPS,
                            .seam_angles_rad = calloc((size_t)count, sizeof *slots->seam_angles_rad)};
    if (!slots->blends || !slots->views || !slots->seam_angles_rad)
        return OUT_OF_MEMORY(error, "the angles");
    for (int half = 0; half < 2; half++)
        choose_seam_views(stops, stop_count, half, slots);
    return true;
}

static bool create_for_pairs(const struct slots_request *request, struct stop *stops, int stop_count,
                             struct slots *slots, struct error *error)
{
    const int first_end_slots =
        stop_count > 1 ? lay_out(request, stops[stop_count - 1].angle_rad, stop_count, slots) : 0;
    if (slots->count == 0)
        return true;
    slots->blends = calloc((size_t)slots->count, sizeof *slots->blends);
    slots->views = calloc((size_t)slots->count, sizeof *slots->views);
    if (!slots->blends || !slots->views)
        return OUT_OF_MEMORY(error, "the angles");
    choose_views(stops, stop_count, first_end_slots, slots);
    return true;
}

bool slots_create(const struct slots_request *request, struct slots *slots, struct error *error)
{
    *slots = (struct slots){0};
    struct stop *stops = calloc((size_t)request->view_count + 1, sizeof *stops);
    if (!stops)
        return OUT_OF_MEMORY(error, "the angles");
    const int stop_count = order_stops(request, stops);
    const bool ok = request->is_seam ? create_for_seam(request, stops, stop_count, slots, error)
                                     : create_for_pairs(request, stops, stop_count, slots, error);
    free(stops);
    return ok;
}

void slots_free(struct slots *slots)
{
    free(slots->blends);
    free(slots->views);
    free(slots->seam_angles_rad);
    *slots = (struct slots){0};
}

double slots_position(const struct slots *slots, int half, double lag_rad)
{
    const double steps = slots->beams.first + (half * M_PI + lag_rad) / slots->step_rad;
    return slots->is_closed ? steps : steps + PADDING - half * slots->skipped;
}

struct span slots_shared_beams(const struct slots *slots, double first_lag_rad, double second_lag_rad)
{
    const struct span all = {0, slots->beams.count};
    if (slots->is_closed || slots->seam_taps)
        return all;
    /* The padding is only extrapolated, so keep away from it if the arc has room. */
    const double spare = (slots->arc_rad - M_PI) / slots->step_rad,
                 inset = fmin(fmax(spare / 4, 0), 0.9) - 0.01;
    const int first = (int)ceil(inset - first_lag_rad / slots->step_rad);
    const int last = (int)floor(spare - inset - second_lag_rad / slots->step_rad);
    return span_overlap(all, span_between(first - slots->beams.first, last + 1 - slots->beams.first));
}
