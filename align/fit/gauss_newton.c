/* Minimises the weighted squared residuals of conjugate rays over the axis offset and tilt, by damped
 * Gauss-Newton steps with a weak Gaussian prior on the tilt, and estimates the uncertainty of the result. */
#include "align/fit/fit.h"

/* The floor of the uncertainty, in stack columns, for the offset and the tilt. It comes from sampling and
 * from the cone approximation, so it remains without noise. Binning, up to the given factor, lowers it by
 * reducing aliasing. The tilt's is lower because it is a difference between rows, in which part of the error
 * cancels. */
static const double ERROR_FLOORS[2] = {0.01, 0.0035};
static const double MAX_HELPFUL_BIN = 4;

/* For aliasing_lever_arm(): in rows, and as a fraction of the outline's width. */
static const double RIPPLE_ROWS = 0.6, JAGGED_FRACTION = 0.2;

/* The standard deviation of the prior on the tilt, which is centred on the config's value. */
static const double TILT_PRIOR_DEG = 5;

/* The interpolation error at the wrap-around is taken as this many times the change that one projection fewer
 * on each side causes. So few projections also leave the aliasing of sharp edges, which adds this many binned
 * pixels. */
static const double WRAPAROUND_ERROR_FACTOR = 2, MIN_WRAPAROUND_ERROR_PX = 0.025;

/* If a feature can move by more stack columns than this per projection, that estimate is too low, and is
 * multiplied by the square of the ratio. */
static const double MAX_WRAPAROUND_MOTION = 2;

/* Limits on one step, in stack columns and in degrees, and on the tilt. */
static const double MAX_STEP_COLUMNS = 0.8, MAX_STEP_DEG = 2, MAX_TILT_DEG = 20;

/* Inverts a symmetric matrix, restricted to the free parameters. Returns false unless it is positive definite
 * there. */
static bool invert(const struct fit_request *request, const double matrix[3], double inverse[3])
{
    const double a = request->finds_offset ? matrix[0] : 1, c = request->finds_tilt ? matrix[2] : 1;
    const double b = request->finds_offset && request->finds_tilt ? matrix[1] : 0,
                 determinant = a * c - b * b;
    if (!(a > 0 && determinant > 0))
        return false;
    inverse[0] = request->finds_offset * c / determinant;
    inverse[1] = -b / determinant;
    inverse[2] = request->finds_tilt * a / determinant;
    return true;
}

/* The weight of the prior on the tilt, 1 / sigma^2. It is scaled up with the Hessian so that it outweighs the
 * error floor as well as the noise. */
static double tilt_prior_weight(const struct match_stats *stats)
{
    return (1 + pow(ERROR_FLOORS[0], 2) * stats->hessian[0]) / pow(to_radians(TILT_PRIOR_DEG), 2);
}

/* Solves H step = -gradient. Far from the minimum the noise-corrected Hessian may be indefinite or give too
 * long a step. As in Levenberg-Marquardt, it is then damped, by adding back more and more of the noise's
 * contribution, and the step is clipped. */
static void choose_step(const struct fit_request *request, const struct axis_fit *fit, double step[2])
{
    const struct match_stats *stats = &fit->stats;
    const double prior = tilt_prior_weight(stats);
    const double gradient[2] = {stats->gradient[0],
                                stats->gradient[1] +
                                    prior * to_radians(fit->axis.tilt_deg - request->scanner->axis_tilt_deg)};
    const double dampings[] = {0.03, 0.3, 1};
    step[0] = step[1] = 0;
    for (int attempt = 0; attempt < COUNT_OF(dampings); attempt++) {
        double matrix[3], inverse[3];
        for (int i = 0; i < 3; i++)
            matrix[i] =
                stats->net_hessian[i] + dampings[attempt] * (stats->hessian[i] - stats->net_hessian[i]);
        matrix[2] += prior;
        if (!invert(request, matrix, inverse))
            continue;
        for (int i = 0; i < 2; i++)
            step[i] = -inverse[i] * gradient[0] - inverse[i + 1] * gradient[1];
        const double excess =
            fmax(fabs(step[0]) / MAX_STEP_COLUMNS, fabs(step[1]) / to_radians(MAX_STEP_DEG));
        if (excess <= 1)
            return;
        step[0] /= excess;
        step[1] /= excess;
    }
}

/* Sampling by detector rows leaves a ripple on a sphere's outline, and jagged edges if the rows are not
 * binned. These artefacts favour a tilt of zero as strongly as a real feature this many columns above the
 * centre would, so that much is subtracted from the tilt's Hessian. */
static double aliasing_lever_arm(const struct stack *stack, const struct match_stats *stats)
{
    const bool is_jagged = stack->scale[1] == 1 && stats->moving_correlation < MIN_MOVING_CORRELATION;
    return fmax(RIPPLE_ROWS * fmax(stack->pixel_mm[1] / stack->pixel_mm[0], 1),
                is_jagged ? JAGGED_FRACTION * stats->outline_width : 0);
}

/* Each variance is the sum of four terms: the noise, by the sandwich estimator H^-1 Cov(gradient) H^-1; the
 * prior; the error floor; and (last step / 2)^2, since a fit that still moves has not converged. */
static void set_uncertainties(const struct fit_request *request, const double step[2], struct axis_fit *fit)
{
    const struct match_stats *stats = &fit->stats;
    const double prior = tilt_prior_weight(stats);
    const double lever = aliasing_lever_arm(request->stack, stats);
    const double tilt_hessian = stats->net_hessian[2] - lever * lever * stats->net_hessian[0];
    double inverse[3], deviations[2] = {INFINITY, INFINITY};
    const double matrix[3] = {stats->net_hessian[0], stats->net_hessian[1],
                              fmax(tilt_hessian, pow(stats->net_hessian[1], 2) / stats->net_hessian[0]) +
                                  prior};
    const bool is_definite = invert(request, matrix, inverse);
    fit->is_limited_by_noise = !is_definite;
    if (is_definite)
        for (int i = 0; i < 2; i++) {
            const double x = inverse[i], y = inverse[i + 1], *covariance = stats->gradient_covariance;
            const double by_noise = x * x * covariance[0] + 2 * x * y * covariance[1] + y * y * covariance[2];
            const double by_prior = pow(y * prior * to_radians(TILT_PRIOR_DEG), 2);
            const double by_model = pow(ERROR_FLOORS[i], 2) /
                                    fmin(request->stack->spec.across.bin, MAX_HELPFUL_BIN) *
                                    fmax(matrix[0], 0) * inverse[2 * i];
            fit->is_limited_by_noise |= by_noise > 3 * (by_model + by_prior);
            deviations[i] = sqrt(fmax(by_noise, 0) + by_prior + by_model + step[i] * step[i] / 4);
        }
    fit->offset_uncertainty_px = request->finds_offset ? deviations[0] * request->stack->scale[0] : INFINITY;
    fit->tilt_uncertainty_deg = request->finds_tilt ? to_degrees(deviations[1]) : INFINITY;
}

static void set_conditionals(const struct fit_request *request, const double step[2], struct axis_fit *fit)
{
    struct fit_request offset_alone = *request, tilt_alone = *request;
    offset_alone.finds_tilt = tilt_alone.finds_offset = false;
    const double *hessian = fit->stats.net_hessian, column_px = request->stack->scale[0];
    set_uncertainties(&offset_alone, step, fit);
    fit->offset_at_tilt = (struct conditional){
        hessian[0] > 0 ? -hessian[1] / hessian[0] * to_radians(column_px) : 0, fit->offset_uncertainty_px};
    set_uncertainties(&tilt_alone, step, fit);
    fit->tilt_at_offset = (struct conditional){
        hessian[2] > 0 ? -hessian[1] / hessian[2] / to_radians(column_px) : 0, fit->tilt_uncertainty_deg};
}

static bool iterate(const struct fit_request *request, struct axis start, struct pool *pool,
                    struct residual_map *map, struct axis_fit *fit, struct error *error)
{
    double step[2] = {0, 0};
    fit->axis = start;
    for (int taken = 0; taken < request->max_steps; taken++) {
        if (!residual_map_compute(request->stack, request->scanner, fit->axis, pool, map, error) ||
            !match_stats_compute(map, &fit->stats, error))
            return false;
        choose_step(request, fit, step);
        fit->axis.offset_px += step[0] * request->stack->scale[0];
        if (request->finds_tilt)
            fit->axis.tilt_deg =
                fmin(fmax(fit->axis.tilt_deg + to_degrees(step[1]), -MAX_TILT_DEG), MAX_TILT_DEG);
        if (fabs(step[0]) + fabs(step[1]) * request->stack->columns / 4 < request->tolerance ||
            fit->stats.score < request->abandon_score)
            break;
    }
    set_conditionals(request, step, fit);
    set_uncertainties(request, step, fit);
    return true;
}

/* Estimates the interpolation error at the wrap-around from how far the axis moves with one projection fewer
 * on each side, and adds it to the uncertainties. */
static bool add_wraparound_error(const struct fit_request *request, struct pool *pool,
                                 struct residual_map *map, struct axis_fit *fit, struct error *error)
{
    struct stack stack = *request->stack;
    stack.grid.wraparound_taps--;
    struct fit_request lower_order = *request;
    lower_order.stack = &stack;
    lower_order.max_steps = 1;
    struct axis_fit other;
    if (!iterate(&lower_order, fit->axis, pool, map, &other, error))
        return false;
    const double offset_px = WRAPAROUND_ERROR_FACTOR * (other.axis.offset_px - fit->axis.offset_px),
                 tilt_deg = WRAPAROUND_ERROR_FACTOR * (other.axis.tilt_deg - fit->axis.tilt_deg);
    const double min_px = MIN_WRAPAROUND_ERROR_PX * stack.scale[0] / stack.spec.across.bin;
    const double growth = pow(fmax(stack.grid.step_rad * stack.columns / 2 / MAX_WRAPAROUND_MOTION, 1), 2);
    struct conditional *offset = &fit->offset_at_tilt, *tilt = &fit->tilt_at_offset;
    fit->offset_uncertainty_px = growth * hypot(fit->offset_uncertainty_px, hypot(offset_px, min_px));
    fit->tilt_uncertainty_deg = growth * hypot(fit->tilt_uncertainty_deg, tilt_deg);
    offset->uncertainty =
        growth * hypot(offset->uncertainty, hypot(offset_px - offset->slope * tilt_deg, min_px));
    tilt->uncertainty = growth * hypot(tilt->uncertainty, tilt_deg - tilt->slope * offset_px);
    return true;
}

bool fit_axis(const struct fit_request *request, struct axis start, struct pool *pool,
              struct residual_map *map, struct axis_fit *fit, struct error *error)
{
    return iterate(request, start, pool, map, fit, error) &&
           (!map->is_wraparound || add_wraparound_error(request, pool, map, fit, error));
}
