#include "align/fit.h"

/* No sample is located better than this, in the stack's columns, however little noise there is: sampling and
 * the cone see to that. Columns of several pixels suffer less from the pixels' aliasing. A tilt compares
 * places with each other, so that a part of the error cancels. */
static const double LEAST_ERRORS[2] = {0.01, 0.0035};
static const double MOST_HELPFUL_BIN = 4;

/* For grid_lever(): in rows, and as a share of the outline. */
static const double RIPPLE_ROWS = 0.6, JAGGED_SHARE = 0.2;

/* A tilt that the data leaves open stays near the scanner's, and is thought to be about this far from it. */
static const double USUAL_TILT_DEG = 5;

/* A seam's error is taken as this many times the change that a view less brings. Its few views do not average
 * the aliasing of sharp edges out, which adds so many pixels as they are read. */
static const double SEAM_ERROR_FACTOR = 2, LEAST_SEAM_ERROR_PX = 0.025;

/* Where the sample may move by more columns than this from view to view, that estimate fails too. */
static const double MOST_SEAM_MOTION = 2;

static const double LONGEST_STEP = 0.8, LONGEST_STEP_DEG = 2, STEEPEST_TILT_DEG = 20;

/* Inverts a symmetric matrix within the free parameters. Returns false unless it is positive there. */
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

/* The stiffness of the spring that holds the tilt. It must outweigh both the noise and the least error. */
static double tilt_spring(const struct evidence *evidence)
{
    return (1 + pow(LEAST_ERRORS[0], 2) * evidence->stiffness[0]) / pow(to_radians(USUAL_TILT_DEG), 2);
}

/* Newton's step; far from the answer, where the cost need not curve upwards, a more careful one. */
static void choose_step(const struct fit_request *request, const struct fit *fit, double step[2])
{
    const struct evidence *evidence = &fit->evidence;
    const double spring = tilt_spring(evidence);
    const double pull[2] = {evidence->pull[0],
                            evidence->pull[1] +
                                spring * to_radians(fit->axis.tilt_deg - request->scanner->axis_tilt_deg)};
    const double cautions[] = {0.03, 0.3, 1};
    step[0] = step[1] = 0;
    for (int attempt = 0; attempt < COUNT_OF(cautions); attempt++) {
        double matrix[3], inverse[3];
        for (int i = 0; i < 3; i++)
            matrix[i] =
                evidence->firmness[i] + cautions[attempt] * (evidence->stiffness[i] - evidence->firmness[i]);
        matrix[2] += spring;
        if (!invert(request, matrix, inverse))
            continue;
        for (int i = 0; i < 2; i++)
            step[i] = -inverse[i] * pull[0] - inverse[i + 1] * pull[1];
        const double excess =
            fmax(fabs(step[0]) / LONGEST_STEP, fabs(step[1]) / to_radians(LONGEST_STEP_DEG));
        if (excess <= 1)
            return;
        step[0] /= excess;
        step[1] /= excess;
    }
}

/* The rows leave a ripple on a sphere's outline, and jags if they are not binned. These hold the tilt at
 * zero, as would a feature so many columns above the middle. */
static double grid_lever(const struct stack *stack, const struct evidence *evidence)
{
    const bool is_jagged = stack->scale[1] == 1 && evidence->moving_likeness < STILL_LIKENESS;
    return fmax(RIPPLE_ROWS * fmax(stack->pixel_mm[1] / stack->pixel_mm[0], 1),
                is_jagged ? JAGGED_SHARE * evidence->outline_width : 0);
}

/* The last step counts too, since a fit that is still moving has not found its place. */
static void set_uncertainties(const struct fit_request *request, const double step[2], struct fit *fit)
{
    const struct evidence *evidence = &fit->evidence;
    const double spring = tilt_spring(evidence);
    const double lever = grid_lever(request->stack, evidence);
    const double tilt_firmness = evidence->firmness[2] - lever * lever * evidence->firmness[0];
    double inverse[3], deviations[2] = {INFINITY, INFINITY};
    const double matrix[3] = {evidence->firmness[0], evidence->firmness[1],
                              fmax(tilt_firmness, pow(evidence->firmness[1], 2) / evidence->firmness[0]) +
                                  spring};
    const bool is_firm = invert(request, matrix, inverse);
    fit->is_limited_by_noise = !is_firm;
    if (is_firm)
        for (int i = 0; i < 2; i++) {
            const double x = inverse[i], y = inverse[i + 1], *scatter = evidence->scatter;
            const double by_noise = x * x * scatter[0] + 2 * x * y * scatter[1] + y * y * scatter[2];
            const double by_spring = pow(y * spring * to_radians(USUAL_TILT_DEG), 2);
            const double by_model = pow(LEAST_ERRORS[i], 2) /
                                    fmin(request->stack->plan.across.bin, MOST_HELPFUL_BIN) *
                                    fmax(matrix[0], 0) * inverse[2 * i];
            fit->is_limited_by_noise |= by_noise > 3 * (by_model + by_spring);
            deviations[i] = sqrt(fmax(by_noise, 0) + by_spring + by_model + step[i] * step[i] / 4);
        }
    fit->offset_uncertainty_px = request->finds_offset ? deviations[0] * request->stack->scale[0] : INFINITY;
    fit->tilt_uncertainty_deg = request->finds_tilt ? to_degrees(deviations[1]) : INFINITY;
}

static void set_conditionals(const struct fit_request *request, const double step[2], struct fit *fit)
{
    struct fit_request offset_alone = *request, tilt_alone = *request;
    offset_alone.finds_tilt = tilt_alone.finds_offset = false;
    const double *firmness = fit->evidence.firmness, column_px = request->stack->scale[0];
    set_uncertainties(&offset_alone, step, fit);
    fit->offset_at_tilt = (struct conditional){
        firmness[0] > 0 ? -firmness[1] / firmness[0] * to_radians(column_px) : 0, fit->offset_uncertainty_px};
    set_uncertainties(&tilt_alone, step, fit);
    fit->tilt_at_offset = (struct conditional){
        firmness[2] > 0 ? -firmness[1] / firmness[2] / to_radians(column_px) : 0, fit->tilt_uncertainty_deg};
}

static bool iterate(const struct fit_request *request, struct axis start, struct pool *pool,
                    struct mismatch *mismatch, struct fit *fit, struct error *error)
{
    double step[2] = {0, 0};
    fit->axis = start;
    for (int taken = 0; taken < request->most_steps; taken++) {
        if (!mismatch_measure(request->stack, request->scanner, fit->axis, pool, mismatch, error) ||
            !evidence_weigh(mismatch, &fit->evidence, error))
            return false;
        choose_step(request, fit, step);
        fit->axis.offset_px += step[0] * request->stack->scale[0];
        if (request->finds_tilt)
            fit->axis.tilt_deg =
                fmin(fmax(fit->axis.tilt_deg + to_degrees(step[1]), -STEEPEST_TILT_DEG), STEEPEST_TILT_DEG);
        if (fabs(step[0]) + fabs(step[1]) * request->stack->columns / 4 < request->tolerance ||
            fit->evidence.score < request->hopeless_score)
            break;
    }
    set_conditionals(request, step, fit);
    set_uncertainties(request, step, fit);
    return true;
}

/* The error of bridging a seam shows in how far the axis moves with one view less on each side. */
static bool add_seam_error(const struct fit_request *request, struct pool *pool, struct mismatch *mismatch,
                           struct fit *fit, struct error *error)
{
    struct stack stack = *request->stack;
    stack.slots.seam_taps--;
    struct fit_request cruder = *request;
    cruder.stack = &stack;
    cruder.most_steps = 1;
    struct fit other;
    if (!iterate(&cruder, fit->axis, pool, mismatch, &other, error))
        return false;
    const double offset_px = SEAM_ERROR_FACTOR * (other.axis.offset_px - fit->axis.offset_px),
                 tilt_deg = SEAM_ERROR_FACTOR * (other.axis.tilt_deg - fit->axis.tilt_deg);
    const double least_px = LEAST_SEAM_ERROR_PX * stack.scale[0] / stack.plan.across.bin;
    const double growth = pow(fmax(stack.slots.step_rad * stack.columns / 2 / MOST_SEAM_MOTION, 1), 2);
    struct conditional *offset = &fit->offset_at_tilt, *tilt = &fit->tilt_at_offset;
    fit->offset_uncertainty_px = growth * hypot(fit->offset_uncertainty_px, hypot(offset_px, least_px));
    fit->tilt_uncertainty_deg = growth * hypot(fit->tilt_uncertainty_deg, tilt_deg);
    offset->uncertainty =
        growth * hypot(offset->uncertainty, hypot(offset_px - offset->slope * tilt_deg, least_px));
    tilt->uncertainty = growth * hypot(tilt->uncertainty, tilt_deg - tilt->slope * offset_px);
    return true;
}

bool fit_axis(const struct fit_request *request, struct axis start, struct pool *pool,
              struct mismatch *mismatch, struct fit *fit, struct error *error)
{
    return iterate(request, start, pool, mismatch, fit, error) &&
           (!mismatch->is_seam || add_seam_error(request, pool, mismatch, fit, error));
}
