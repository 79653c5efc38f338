#include "geometry/helix.h"

#include "core/statistics.h"

#include <stdlib.h>

/* The exact formula uses a band of the detector that is half a pitch tall. Under this share of the detector's
 * height, a pitch would waste over 70% of the dose. */
static const double LEAST_EXACT_PITCH = 0.6;

/* A helix is even if the pitch of every half turn is within this share of the mean. */
static const double EVEN_PITCH = 0.05;

/* Where the source nearly stands, the exact formula's window closes. This is a share of the greatest pitch.
 */
static const double LEAST_LOCAL_PITCH = 0.2;

bool helix_measure_angles(struct orbit *orbit, struct error *error)
{
    const int count = orbit->view_count;
    struct orbit_view *views = orbit->views;
    double *steps_rad = calloc((size_t)count, sizeof *steps_rad), forward_rad = 0, back_rad = 0;
    if (!steps_rad)
        return OUT_OF_MEMORY(error, "the angles");
    views[0] = (struct orbit_view){.angle_rad = pose_angle_rad(orbit->poses)};
    for (int view = 1; view < count; view++) {
        const double angle_rad = pose_angle_rad(&orbit->poses[view]),
                     step_rad = remainder(angle_rad - views[view - 1].angle_rad, 2 * M_PI);
        views[view] =
            (struct orbit_view){angle_rad, fabs(step_rad) / 2, views[view - 1].position_rad + step_rad, 0};
        views[view - 1].share_rad += fabs(step_rad) / 2;
        steps_rad[view - 1] = fabs(step_rad);
        forward_rad = fmax(forward_rad, step_rad);
        back_rad = fmax(back_rad, -step_rad);
        if (fabs(step_rad) > orbit->gap_rad) {
            orbit->gap_rad = fabs(step_rad);
            orbit->gap_start_rad = views[view - 1].angle_rad;
        }
    }
    orbit->is_closed = true;
    orbit->arc_rad = fabs(views[count - 1].position_rad);
    orbit->step_rad =
        fmax(statistics_quantile(steps_rad, (size_t)count - 1, 0.5), orbit->arc_rad / (count - 1));
    orbit->is_uneven = orbit->gap_rad > 1.05 * orbit->step_rad;
    free(steps_rad);
    return (fmin(forward_rad, back_rad) < 1e-6 && orbit->arc_rad > 0) ||
           REFUSE(error,
                  "the source climbs as on a helix, but its angles do not run in one direction, in steps of "
                  "under 180 degrees; list the projections in the order in which they were taken");
}

void helix_ends_rad(const struct orbit *orbit, double ends_rad[2])
{
    const double last_rad = orbit->views[orbit->view_count - 1].position_rad;
    ends_rad[0] = fmin(last_rad, 0);
    ends_rad[1] = fmax(last_rad, 0);
}

double helix_height_mm(const struct orbit *orbit, double position_rad)
{
    const struct orbit_view *views = orbit->views;
    int low = 0, high = orbit->view_count - 1;
    const double sign = views[high].position_rad < 0 ? -1 : 1;
    const int beyond = sign * position_rad <= 0 ? low : sign * position_rad >= orbit->arc_rad ? high : -1;
    if (beyond >= 0)
        return orbit->poses[beyond].source.z +
               orbit->helix.pitch_mm * (position_rad - views[beyond].position_rad) / (2 * M_PI);
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        *(sign * views[middle].position_rad <= sign * position_rad ? &low : &high) = middle;
    }
    const double share =
        (position_rad - views[low].position_rad) / (views[high].position_rad - views[low].position_rad);
    return orbit->poses[low].source.z + share * (orbit->poses[high].source.z - orbit->poses[low].source.z);
}

double helix_pitch_mm(const struct orbit *orbit, double position_rad)
{
    return 2 *
           (helix_height_mm(orbit, position_rad + M_PI_2) - helix_height_mm(orbit, position_rad - M_PI_2));
}

/* Two rows, and the climb of two steps, keep the sum over the views smooth. */
double helix_feather_mm(const struct orbit *orbit)
{
    const double pitch_mm = orbit->helix.most_pitch_mm;
    return fmin(fmax(2 * orbit_row_mm(orbit), pitch_mm * orbit->step_rad / M_PI), pitch_mm / 4);
}

/* The window's edges are chords of the helix. That at the fan angle g climbs by (pi + 2 g) / (2 pi) pitches
 * over a length of 2 R cos g, and leaves the field at R cos g + sqrt(r^2 - R^2 sin^2 g) from the source. */
double helix_reach_mm(const struct orbit *orbit, double radius_mm)
{
    enum { STEPS = 32 };
    const double radius = fmin(radius_mm / orbit->least_radius_mm, 0.95);
    double most = 0;
    for (int step = 0; step <= STEPS; step++) {
        const double sine = radius * step / STEPS, fan_rad = asin(sine);
        most = fmax(most,
                    (M_PI + 2 * fan_rad) * (1 + sqrt(fmax(radius * radius - sine * sine, 0)) / cos(fan_rad)));
    }
    return orbit->helix.most_pitch_mm * (most + 2 * orbit->step_rad) / (4 * M_PI) +
           helix_feather_mm(orbit) * (1 + radius) / 2;
}

static void measure_pitch(struct orbit *orbit)
{
    struct helix *helix = &orbit->helix;
    const int last = orbit->view_count - 1;
    helix->pitch_mm =
        2 * M_PI * (orbit->poses[last].source.z - orbit->poses[0].source.z) / orbit->views[last].position_rad;
    double least_mm = INFINITY, most_mm = 0, most_in_turn_mm = 0;
    for (int view = 0; view <= last; view++) {
        const double position_rad = orbit->views[view].position_rad,
                     pitch_mm = copysign(1, helix->pitch_mm) * helix_pitch_mm(orbit, position_rad);
        least_mm = fmin(least_mm, pitch_mm);
        most_mm = fmax(most_mm, pitch_mm);
        most_in_turn_mm = fmax(most_in_turn_mm, fabs(helix_height_mm(orbit, position_rad + M_PI) -
                                                     helix_height_mm(orbit, position_rad - M_PI)));
    }
    helix->most_pitch_mm = most_mm;
    helix->is_even = most_mm - least_mm < 2 * EVEN_PITCH * fabs(helix->pitch_mm);

    /* The exact formula needs both sides of the fan, and its window must fit at the fan's edge. */
    const double fan_rad = orbit->narrow_fan_rad, half_mm = fmin(orbit->seen.top_mm, -orbit->seen.bottom_mm);
    helix->limits_mm[HELIX_EXACT] =
        orbit->is_offset_detector || least_mm < LEAST_LOCAL_PITCH * most_mm
            ? 0
            : fmax(2 * M_PI * half_mm * pow(cos(fan_rad), 2) / (M_PI_2 + fan_rad), 0);
    /* The weighted one needs every slice to be seen through a whole turn. */
    const struct height_range rim = orbit_seen_at_rim(orbit);
    const double height_mm = rim.top_mm - rim.bottom_mm;
    helix->limits_mm[HELIX_WEIGHTED] =
        orbit->arc_rad < 2 * M_PI
            ? 0
            : fmax(height_mm - fmin(orbit_row_mm(orbit), 0.05 * height_mm), 0) * most_mm / most_in_turn_mm;
    helix->limits_mm[HELIX_AUTO] = fmax(helix->limits_mm[HELIX_EXACT], helix->limits_mm[HELIX_WEIGHTED]);
}

static enum helix_formula best_formula(const struct orbit *orbit)
{
    const struct helix *helix = &orbit->helix;
    const double pitch_mm = helix->most_pitch_mm, *limits_mm = helix->limits_mm;
    if (pitch_mm > fmin(limits_mm[HELIX_EXACT], limits_mm[HELIX_WEIGHTED]))
        return limits_mm[HELIX_EXACT] > limits_mm[HELIX_WEIGHTED] ? HELIX_EXACT : HELIX_WEIGHTED;
    return helix->is_even && pitch_mm >= LEAST_EXACT_PITCH * (orbit->seen.top_mm - orbit->seen.bottom_mm)
               ? HELIX_EXACT
               : HELIX_WEIGHTED;
}

void helix_choose_formula(enum helix_formula wanted, struct orbit *orbit)
{
    measure_pitch(orbit);
    orbit->helix.formula = wanted == HELIX_AUTO ? best_formula(orbit) : wanted;
    /* A slice is complete if no view beyond the ends would add to it, or if it has a whole turn of views. */
    const bool is_exact = orbit->helix.formula == HELIX_EXACT;
    const double reach_mm = helix_reach_mm(orbit, orbit->field.radius_mm), turn_rad = is_exact ? 0 : 2 * M_PI;
    const struct height_range beyond =
        is_exact ? (struct height_range){reach_mm, -reach_mm} : orbit_seen_at_rim(orbit);
    double ends_rad[2];
    helix_ends_rad(orbit, ends_rad);
    const double heights_mm[2] = {helix_height_mm(orbit, ends_rad[0] + turn_rad),
                                  helix_height_mm(orbit, ends_rad[1] - turn_rad)};
    const bool falls = orbit->helix.pitch_mm < 0;
    orbit->field.bottom_mm = heights_mm[falls] + beyond.bottom_mm;
    orbit->field.top_mm = heights_mm[!falls] + beyond.top_mm;
}
