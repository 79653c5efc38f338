#include "geometry/angle_findings.h"

/* On phantoms of ellipsoids, the volume's RMS error is 10% for an arc of 170 degrees and 15% for 160. A gap
 * of 30 degrees that is open from both sides costs 12 to 30%, about as much as one of twice the width whose
 * opposite rays were measured. */
static const double LEAST_ARC_DEG = 165, WIDEST_GAP_DEG = 25;

/* A step is a gap if it is this many times the usual one. */
static const double GAP_STEPS = 2.5;

static const double LEAST_COVERED_SHARE = 0.2;

struct gap {
    double start_rad, width_rad;
};

/* The step that follows a place in the order of the angles. After the last comes the first again. */
static struct gap step_after(const struct orbit *orbit, int place)
{
    const bool is_last = place + 1 == orbit->view_count;
    const double start_rad = orbit->views[orbit->by_angle[place]].angle_rad;
    const double end_rad = orbit->views[orbit->by_angle[is_last ? 0 : place + 1]].angle_rad;
    return (struct gap){start_rad, end_rad + (is_last ? 2 * M_PI : 0) - start_rad};
}

/* How much of a gap lies opposite other gaps, so that its directions were seen from neither side. */
static double unseen_rad(const struct orbit *orbit, struct gap gap, double least_rad)
{
    double sum_rad = 0;
    for (int place = 0; place < orbit->view_count; place++) {
        const struct gap other = step_after(orbit, place);
        if (other.width_rad <= least_rad)
            continue;
        const double apart_rad = fabs(remainder(
            gap.start_rad + gap.width_rad / 2 + M_PI - other.start_rad - other.width_rad / 2, 2 * M_PI));
        sum_rad += fmin(fmax((gap.width_rad + other.width_rad) / 2 - apart_rad, 0),
                        fmin(gap.width_rad, other.width_rad));
    }
    return sum_rad;
}

/* The step by which gaps are told. If the angles come in clusters, the orbit's typical step is itself a gap,
 * but the mean step is not. Clusters that cover hardly any of the arc are only angles repeated in several
 * turns, and have the typical step between them. */
static double mean_step_rad(const struct orbit *orbit)
{
    const double mean_rad = orbit->arc_rad / (orbit->view_count - orbit->repeated_views);
    double covered_rad = 0;
    for (int place = 0; place < orbit->view_count; place++) {
        const double step_rad = step_after(orbit, place).width_rad;
        covered_rad += step_rad <= GAP_STEPS * mean_rad ? step_rad : 0;
    }
    return covered_rad < LEAST_COVERED_SHARE * orbit->arc_rad ? orbit->step_rad : mean_rad;
}

/* The gap inside the arc that costs most, if that is too much; otherwise its width is 0. */
static struct gap find_gross_gap(const struct orbit *orbit)
{
    const double mean_rad = mean_step_rad(orbit);
    struct gap worst = {0};
    double worst_rad = to_radians(WIDEST_GAP_DEG);
    for (int place = 0; place < orbit->view_count; place++) {
        const struct gap gap = step_after(orbit, place);
        const bool is_arcs_end = !orbit->is_closed && fabs(gap.start_rad - orbit->end_rad) < to_radians(1);
        if (is_arcs_end || gap.width_rad <= fmax(GAP_STEPS * mean_rad, worst_rad))
            continue;
        const double cost_rad = (gap.width_rad + unseen_rad(orbit, gap, GAP_STEPS * mean_rad)) / 2 - mean_rad;
        if (cost_rad > worst_rad) {
            worst = gap;
            worst_rad = cost_rad;
        }
    }
    return worst;
}

static bool check_arc(const struct orbit *orbit, struct finding_set accepted, const struct observer *observer,
                      struct error *error)
{
    const double needed_rad = M_PI + 2 * orbit->narrow_fan_rad;
    /* A parallel beam's half turn ends a step before its first projection recurs. */
    const double spare_rad = orbit->narrow_fan_rad < 1e-4 ? 1.5 * orbit->step_rad : orbit->step_rad / 2;
    if (orbit->is_closed || orbit->arc_rad + spare_rad >= needed_rad)
        return true;
    /* Each view stands for one step, so 4 views 45 degrees apart cover 180. */
    if (orbit->arc_rad + orbit->step_rad < to_radians(LEAST_ARC_DEG))
        return finding_refuse(
            observer, accepted, FINDING_SHORT_ARC, error,
            "the arc of %.4g degrees is far too short: 180 plus the fan angle makes %.4g. With "
            "so many directions missing, edges are lost and shapes distorted. Check "
            "geometry.angles_deg, and that the scan is complete",
            to_degrees(orbit->arc_rad), to_degrees(needed_rad));
    finding_warn(
        observer, FINDING_SHORT_ARC,
        "the arc of %.4g degrees is too short: 180 plus the fan angle makes %.4g. Some directions are "
        "missing, so expect shading and streaks",
        to_degrees(orbit->arc_rad), to_degrees(needed_rad));
    return true;
}

static bool check_gaps(const struct orbit *orbit, struct finding_set accepted,
                       const struct observer *observer, struct error *error)
{
    const struct gap gross = find_gross_gap(orbit);
    if (gross.width_rad > 0)
        return finding_refuse(
            observer, accepted, FINDING_ANGLE_GAPS, error,
            "the angles have a gap of %.4g degrees after %.4g. With so many directions missing, "
            "strong streaks cross the volume. Check geometry.angles_deg, and that the scan is "
            "complete",
            to_degrees(gross.width_rad), to_degrees(gross.start_rad));
    const bool is_lone = orbit->gap_rad > GAP_STEPS * orbit->step_rad;
    if (orbit->gap_rad > to_radians(2) && (is_lone || orbit->gap_rad > 2 * GAP_STEPS * mean_step_rad(orbit)))
        finding_warn(
            observer, FINDING_ANGLE_GAPS,
            "the angles have a gap of %.4g degrees after %.4g, where the %s step is %.4g; expect streaks",
            to_degrees(orbit->gap_rad), to_degrees(orbit->gap_start_rad), is_lone ? "usual" : "mean",
            to_degrees(is_lone ? orbit->step_rad : mean_step_rad(orbit)));
    if (orbit->is_broken_turn)
        finding_warn(
            observer, FINDING_ANGLE_GAPS,
            "the angles have a gap of %.4g degrees after %.4g, where the usual step is %.4g; the projections "
            "are weighted as a short scan, which is noisier than a full turn",
            360 - to_degrees(orbit->arc_rad), to_degrees(orbit->end_rad), to_degrees(orbit->step_rad));
    return true;
}

/* Rounded down, so that the figure in the message does. */
static double in_three_digits(double value)
{
    const double unit = pow(10, floor(log10(value)) - 2);
    return floor(value / unit) * unit;
}

static bool check_helix(const struct orbit *orbit, struct finding_set accepted,
                        const struct observer *observer, struct error *error)
{
    const struct helix *helix = &orbit->helix;
    const double limit_mm = helix->limits_mm[helix->formula];
    const bool has_other_formula = helix->most_pitch_mm <= helix->limits_mm[HELIX_AUTO];
    if (limit_mm == 0)
        return REFUSE(
            error, "%s%s",
            helix->formula == HELIX_EXACT
                ? "Katsevich's formula needs a centred detector, and a source that climbs throughout"
            : orbit->arc_rad < 2 * M_PI ? "weighted FBP needs a helix of at least a full turn"
                                        : "the detector is too low for a helix",
            has_other_formula ? "; set method.helix to \"auto\"" : "");
    if (helix->most_pitch_mm > limit_mm * (1 + 1e-9) &&
        !finding_refuse(observer, accepted, FINDING_STEEP_PITCH, error,
                        "the helix climbs by %s%.4g mm in a turn, which leaves gaps: the greatest pitch that "
                        "would do is %g mm%s. "
                        "Check geometry.feed_mm_per_turn or the heights, or scan again",
                        helix->is_even ? "" : "up to ", helix->most_pitch_mm, in_three_digits(limit_mm),
                        has_other_formula           ? ", unless method.helix is \"auto\""
                        : orbit->is_offset_detector ? " with this offset detector"
                                                    : ""))
        return false;
    if (orbit->gap_rad <= fmax(GAP_STEPS * orbit->step_rad, to_radians(2)))
        return true;
    const bool is_gross = orbit->gap_rad - orbit->step_rad > to_radians(WIDEST_GAP_DEG);
    return finding_refuse(
        observer, is_gross ? accepted : FINDINGS_ALL, FINDING_ANGLE_GAPS, error,
        "the angles have a gap of %.4g degrees after %.4g, where the usual step is %.4g; expect "
        "streaks in the slices at that height",
        to_degrees(orbit->gap_rad), to_degrees(orbit->gap_start_rad), to_degrees(orbit->step_rad));
}

bool orbit_check_angles(const struct orbit *orbit, struct finding_set accepted,
                        const struct observer *observer, struct error *error)
{
    if (orbit->kind == ORBIT_HELIX)
        return check_helix(orbit, accepted, observer, error);
    for (int part = 0; part < int_max(orbit->part_count, 1); part++) {
        const struct orbit *circle = orbit->part_count ? &orbit->parts[part] : orbit;
        if (!check_arc(circle, accepted, observer, error) || !check_gaps(circle, accepted, observer, error))
            return orbit->part_count && WITHIN(error, "the part at z = %.4g mm", circle->height_mm);
    }
    if (!orbit->is_closed && orbit->is_offset_detector)
        finding_warn(
            observer, FINDING_NARROW_FIELD,
            "the detector is offset, but the scan is not a full turn: the field of view shrinks to the "
            "narrow side's, %.4g mm across instead of %.4g",
            2 * orbit->field.radius_mm, 2 * orbit->least_radius_mm * sin(orbit->wide_fan_rad));
    return true;
}
