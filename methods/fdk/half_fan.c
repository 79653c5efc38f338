/* Opposite rays cross a cone at opposite slopes, so each differs from their mean by some d. On a centred
 * detector d cancels. The weights w of an offset detector keep it, and where they change steeply that leaves
 * blots beside the axis. The term that is added is the backprojection of  ramp[(1 / 2 - w) d].
 *
 * Both rays are measured only in the overlap. So with u the distance from the axis and g a Gaussian,
 * d is taken as  d(0) + d'(0) u g(u). */
#include "methods/fdk/half_fan.h"

#include "kernels/row.h"

/* The standard deviation of g, over the distance out to which the slope is measured. A wider g lowers the
 * streaks that run from the axis past dense parts, but raises the mean error. */
static const double SLOPE_REACH = 3;

/* The ramp filter is the Hilbert transform of the derivative, over 2 pi. */
static void find_profile(const struct cone_terms *terms, int order, float *profile)
{
    const struct parameters *parameters = terms->setup->parameters;
    const double radius_mm = parameters->orbit.radius_mm,
                 sigma_mm = SLOPE_REACH * row_sums_reach_mm(parameters);
    double steps[PROFILE_POINTS], middles_mm[PROFILE_POINTS], widths_mm[PROFILE_POINTS], before = 0;
    for (int i = 0; i < PROFILE_POINTS; i++) {
        const double from_mm = field_point_mm(&terms->profile_shape, i - 1),
                     u_mm = field_point_mm(&terms->profile_shape, i);
        const double value = (0.5 - redundancy_weight(&parameters->row, 0, (float)(u_mm / radius_mm), 1, 0)) *
                             (order ? u_mm * exp(-0.5 * pow(u_mm / sigma_mm, 2)) : 1);
        steps[i] = value - before;
        before = value;
        middles_mm[i] = (from_mm + u_mm) / 2;
        widths_mm[i] = u_mm - from_mm;
    }
    for (int i = 1; i < PROFILE_POINTS; i++) {
        double sum = 0;
        for (int j = 1; j < PROFILE_POINTS; j++)
            sum += j == i || steps[j] == 0 ? 0 : steps[j] / (middles_mm[i] - middles_mm[j]);
        profile[i] = profile[i - 1] + (float)(widths_mm[i] * sum / (2 * M_PI * M_PI));
    }
}

void half_fan_prepare(struct cone_terms *terms)
{
    terms->profile_shape = (struct field_shape){
        PROFILE_POINTS, .radius_mm = 2 * terms->setup->parameters->orbit.field.radius_mm};
    for (int order = 0; order < 2; order++)
        find_profile(terms, order, terms->profiles[order]);
}

/* The ray at u is opposite to that at -u in the view that is pi - 2 u / R later. */
void half_fan_compare(struct cone_terms *terms)
{
    const int count = terms->view_count;
    const double per_turning = 1 / (2 * terms->sector_rad * terms->setup->parameters->orbit.radius_mm);
    for (int index = 0; index < count; index++) {
        struct cone_view *view = &terms->views[index];
        const int opposite = index + count / 2;
        const struct cone_view *other = &terms->views[opposite % count],
                               *before = &terms->views[(opposite - 1) % count],
                               *after = &terms->views[(opposite + 1) % count];
        for (int bin = 0; bin < terms->bins.count; bin++) {
            view->differences[0][bin] = (view->sums[SUM_AXIS][bin] - other->sums[SUM_AXIS][bin]) / 2;
            view->differences[1][bin] =
                (float)((view->sums[SUM_AXIS_SLOPE][bin] + other->sums[SUM_AXIS_SLOPE][bin]) / 2 +
                        per_turning * (after->sums[SUM_AXIS][bin] - before->sums[SUM_AXIS][bin]));
        }
        for (int order = 0; order < 2; order++) {
            float *values = view->differences[order];
            const float noise = noise_in(values, terms->bins.count);
            for (int bin = 0; bin < terms->bins.count; bin++)
                values[bin] = without_noise(values[bin], noise);
        }
    }
}

/* Each view stands for a sector, over which the point moves sideways. The mean over that way keeps the few
 * views from leaving streaks. */
void half_fan_factors(const struct cone_terms *terms, double u_mm, double depth_mm, float factors[2])
{
    const double half_mm =
        fmax(fabs(depth_mm) * terms->sector_rad / 2, 5e-4 * terms->profile_shape.radius_mm);
    const struct interval from = field_across(&terms->profile_shape, u_mm - half_mm),
                          to = field_across(&terms->profile_shape, u_mm + half_mm);
    for (int order = 0; order < 2; order++)
        factors[order] = (value_in(terms->profiles[order], to) - value_in(terms->profiles[order], from)) /
                         (float)(2 * half_mm);
}
