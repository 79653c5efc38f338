/* The centres of the shadows determine the scanner (Noo 2000; von Smekal 2004), except that with no yaw a
 * pitch cannot be told from a phantom that tapers along the axis. The shapes settle that: a ball's shadow is
 * an ellipse whose long axis points to the foot of the perpendicular from the source to the detector.
 *
 * A ball's unknowns occur only in its own equations, so they are eliminated ball by ball, and the cost grows
 * linearly with the number of balls. */
#include "align/balls/bundle.h"

#include "align/balls/elimination.h"
#include "core/size.h"
#include "core/statistics.h"

#include <stdlib.h>
#include <string.h>

enum {
    UNKNOWNS = BALL_UNKNOWNS + SHARED_UNKNOWNS,
    SIZE = UNKNOWNS + 1,
    SHARED_SIZE = SHARED_UNKNOWNS + 1,
    SECTORS = 12, /* of the arc, for the jackknife */
    NONE = -1,
};

/* Weak priors about the starting values keep the equations regular where the scan says nothing. */
static const double SHARED_PRIORS[SHARED_UNKNOWNS] = {1, 1e4, 1e4, 20, 20, 20, 1, 0.1};
static const double CAUCHY_WIDTH = 4; /* in standard deviations */
static const double DIFFERENCE_STEP = 1e-6;

/* The normal equations of one ball: its own unknowns, then the shared ones. */
struct block {
    double matrix[SIZE * SIZE];
};

static double starting_value(const struct bundle *bundle, int unknown)
{
    const struct scanner *start = &bundle->start;
    const double values[SHARED_UNKNOWNS] = {1,
                                            start->axis_offset_px,
                                            start->row_offset_px,
                                            start->axis_tilt_deg,
                                            start->detector_yaw_deg,
                                            start->detector_pitch_deg,
                                            0,
                                            1};
    return values[unknown];
}

void bundle_restart(struct bundle *bundle, int sense)
{
    bundle->sense = sense;
    for (int k = 0; k < SHARED_UNKNOWNS; k++)
        bundle->unknowns.shared[k] = starting_value(bundle, k);
}

void bundle_hold(struct bundle *bundle, enum shared_unknown unknown)
{
    bundle->is_held[unknown] = true;
    bundle->unknowns.shared[unknown] = starting_value(bundle, unknown);
}

static struct scanner scanner_of(struct scanner scanner, const double *shared)
{
    scanner.source_to_axis_mm /= shared[SHARED_DISTANCE];
    scanner.source_to_detector_mm /= shared[SHARED_DISTANCE];
    scanner.axis_offset_px = shared[SHARED_AXIS_OFFSET];
    scanner.row_offset_px = shared[SHARED_ROW_OFFSET];
    scanner.axis_tilt_deg = shared[SHARED_TILT];
    scanner.detector_yaw_deg = shared[SHARED_YAW];
    scanner.detector_pitch_deg = shared[SHARED_PITCH];
    return scanner;
}

struct scanner bundle_scanner(const struct bundle *bundle)
{
    return scanner_of(bundle->start, bundle->unknowns.shared);
}

static struct camera camera_of(const struct bundle *bundle, const double *shared)
{
    const struct scanner scanner = scanner_of(bundle->start, shared);
    const struct pose pose = pose_of_scanner(&scanner, 0);
    const struct vector across = vector_scale(pose.column, 1 / scanner.pixel_mm[0]);
    const struct vector down = vector_scale(pose.row, 1 / scanner.pixel_mm[1]),
                        normal = vector_cross(across, down);
    const struct vector middle = vector_scale(pose_ray(&pose, 0, 0), 1 / scanner.pixel_mm[0]);
    return (struct camera){pose.source,
                           across,
                           down,
                           normal,
                           vector_dot(middle, normal),
                           {-vector_dot(middle, across), -vector_dot(middle, down)},
                           shared[SHARED_STRETCH],
                           shared[SHARED_SHAPE_GAIN],
                           bundle->sense};
}

struct camera bundle_camera(const struct bundle *bundle)
{
    return camera_of(bundle, bundle->unknowns.shared);
}

static struct vector turned(struct vector a, double cosine, double sine)
{
    return (struct vector){cosine * a.x - sine * a.y, sine * a.x + cosine * a.y, a.z};
}

/* A cone of half angle a about a ray at angle t to the normal meets the detector in an ellipse whose centre
 * lies at f tan t (1 + a^2 / cos^2 t), farther out than the ray. The ellipse's quadratic form is that of the
 * detector's axes as seen along the ray. */
double camera_project(const struct camera *camera, const struct bundle_view *view, const double *ball,
                      double edge_radius, double values[MEASURES])
{
    const struct vector centre = {ball[BALL_X], ball[BALL_Y], ball[BALL_Z]};
    const struct vector ray =
        vector_minus(turned(centre, view->cosine, -camera->sense * view->sine), camera->source);
    const double x = vector_dot(ray, camera->across), y = vector_dot(ray, camera->down);
    const double z = vector_dot(ray, camera->normal), scale = camera->focal_length / z;
    const double outwards = 1 + pow(edge_radius / camera->focal_length, 2) * z / vector_length(ray);
    const double shape = camera->shape_gain / (x * x + y * y + 2 * z * z);
    values[MEASURE_X] = camera->foot[0] + scale * outwards * x;
    values[MEASURE_Y] = camera->foot[1] + scale * outwards * y;
    values[MEASURE_STRETCH] = shape * (y * y - x * x) + camera->stretch + ball[BALL_STRETCH];
    values[MEASURE_SHEAR] = -2 * shape * x * y + ball[BALL_SHEAR];
    return scale;
}

/* Each coordinate of a shadow puts the ball on a plane through the source. A slight pull towards the origin
 * settles the depth of a ball that was seen from one side only. */
void bundle_triangulate(struct bundle *bundle, int ball)
{
    const struct camera camera = bundle_camera(bundle);
    double matrix[4 * 4] = {[0] = 1e-6, [5] = 1e-6, [10] = 1e-6};
    for (int i = 0; i < bundle->observation_count; i++) {
        const struct observation *seen = &bundle->observations[i];
        for (int m = MEASURE_X; seen->ball == ball && m <= MEASURE_Y; m++) {
            const struct bundle_view *view = &bundle->views[seen->view];
            const struct vector plane =
                vector_step(m == MEASURE_X ? camera.across : camera.down,
                            (camera.foot[m] - seen->shadow.values[m]) / camera.focal_length, camera.normal);
            const struct vector normal = turned(plane, view->cosine, camera.sense * view->sine);
            normal_add(4, matrix, (double[4]){normal.x, normal.y, normal.z, vector_dot(plane, camera.source)},
                       1);
        }
    }
    memset(bundle->unknowns.balls[ball], 0, sizeof bundle->unknowns.balls[ball]);
    normal_solve(4, matrix, bundle->unknowns.balls[ball]);
}

static void residuals_of(const struct bundle *bundle, const struct camera *camera, const double *ball,
                         const struct observation *seen, double residuals[MEASURES])
{
    camera_project(camera, &bundle->views[seen->view], ball, seen->shadow.edge_radius, residuals);
    for (int m = 0; m < MEASURES; m++)
        residuals[m] = seen->shadow.values[m] - residuals[m];
}

/* A shadow's own error is itself noisy. Adding the typical one keeps a lucky shadow from ruling the fit. */
static double error_of(const struct bundle *bundle, const struct observation *seen, int measure)
{
    const double own = seen->shadow.errors[measure], typical = bundle->typical_errors[measure];
    return bundle->error_scales[measure] * sqrt((own * own + typical * typical) / 2);
}

/* Scales the shadows' errors to the residuals. `samples` has room for two for each observation. */
static void estimate_errors(struct bundle *bundle, float *samples)
{
    const struct camera camera = bundle_camera(bundle);
    float *plain = samples + bundle->observation_count;
    double scatters[MEASURES];
    for (int m = 0; m < MEASURES; m++) {
        size_t count = 0;
        for (int i = 0; i < bundle->observation_count; i++)
            if (bundle->observations[i].ball != NO_BALL)
                samples[count++] = (float)bundle->observations[i].shadow.errors[m];
        bundle->typical_errors[m] = statistics_select(samples, count, 0.5);
        bundle->error_scales[m] = 1;
        count = 0;
        for (int i = 0; i < bundle->observation_count; i++) {
            const struct observation *seen = &bundle->observations[i];
            double residuals[MEASURES];
            if (seen->ball == NO_BALL)
                continue;
            residuals_of(bundle, &camera, bundle->unknowns.balls[seen->ball], seen, residuals);
            plain[count] = (float)residuals[m];
            samples[count++] = (float)(residuals[m] / error_of(bundle, seen, m));
        }
        bundle->error_scales[m] = fmax(statistics_scatter(samples, count), 0.5);
        scatters[m] = statistics_scatter(plain, count);
    }
    bundle->scatter_px = hypot(scatters[MEASURE_X], scatters[MEASURE_Y]) / sqrt(2);
}

/* Cauchy's loss of one observation, and the weight of each measure that reweighted least squares needs for
 * it. The centre and the shape each count as one. */
static double loss_of(const struct bundle *bundle, const struct observation *seen, const double *residuals,
                      double weights[MEASURES])
{
    const double width = CAUCHY_WIDTH * CAUCHY_WIDTH;
    double loss = 0;
    weights[MEASURE_STRETCH] = weights[MEASURE_SHEAR] = 0;
    for (int m = 0; m < (bundle->uses_shapes ? MEASURES : MEASURE_STRETCH); m += 2) {
        const double errors[2] = {error_of(bundle, seen, m), error_of(bundle, seen, m + 1)};
        const double growth =
            1 + (pow(residuals[m] / errors[0], 2) + pow(residuals[m + 1] / errors[1], 2)) / width;
        loss += width * log(growth);
        for (int i = 0; i < 2; i++)
            weights[m + i] = 1 / (growth * errors[i] * errors[i]);
    }
    return loss;
}

static double ball_prior(const struct bundle *bundle, int unknown)
{
    return unknown == BALL_STRETCH ? bundle->stretch_spread
           : unknown == BALL_SHEAR ? 1
                                   : 10 * bundle->start.source_to_axis_mm;
}

static double cost_of(const struct bundle *bundle, const struct bundle_unknowns *unknowns)
{
    const struct camera camera = camera_of(bundle, unknowns->shared);
    double cost = 0;
    for (int k = 0; k < SHARED_UNKNOWNS; k++)
        cost += pow((unknowns->shared[k] - starting_value(bundle, k)) / SHARED_PRIORS[k], 2);
    for (int ball = 0; ball < bundle->ball_count; ball++)
        for (int k = 0; k < BALL_UNKNOWNS; k++)
            cost += pow(unknowns->balls[ball][k] / ball_prior(bundle, k), 2);
    for (int i = 0; i < bundle->observation_count; i++) {
        const struct observation *seen = &bundle->observations[i];
        double residuals[MEASURES], weights[MEASURES];
        if (seen->ball == NO_BALL)
            continue;
        residuals_of(bundle, &camera, unknowns->balls[seen->ball], seen, residuals);
        cost += loss_of(bundle, seen, residuals, weights);
    }
    return cost;
}

/* Fills a block for each ball, from the observations outside one sector, or from all. */
static void linearise(const struct bundle *bundle, int skipped_sector, struct block *blocks)
{
    struct camera cameras[SHARED_UNKNOWNS + 1];
    for (int k = 0; k <= SHARED_UNKNOWNS; k++) {
        double shared[SHARED_UNKNOWNS + 1] = {0};
        memcpy(shared, bundle->unknowns.shared, sizeof bundle->unknowns.shared);
        shared[k] += DIFFERENCE_STEP;
        cameras[k] = camera_of(bundle, shared);
    }
    const struct camera *camera = &cameras[SHARED_UNKNOWNS];
    memset(blocks, 0, (size_t)bundle->ball_count * sizeof *blocks);
    for (int i = 0; i < bundle->observation_count; i++) {
        const struct observation *seen = &bundle->observations[i];
        if (seen->ball == NO_BALL || seen->view * SECTORS / bundle->view_count == skipped_sector)
            continue;
        double residuals[MEASURES], moved[MEASURES], weights[MEASURES], rows[MEASURES][SIZE];
        residuals_of(bundle, camera, bundle->unknowns.balls[seen->ball], seen, residuals);
        for (int k = 0; k < UNKNOWNS; k++) {
            double ball[BALL_UNKNOWNS];
            memcpy(ball, bundle->unknowns.balls[seen->ball], sizeof ball);
            if (k < BALL_UNKNOWNS)
                ball[k] += DIFFERENCE_STEP;
            residuals_of(bundle, k < BALL_UNKNOWNS ? camera : &cameras[k - BALL_UNKNOWNS], ball, seen, moved);
            for (int m = 0; m < MEASURES; m++)
                rows[m][k] = (residuals[m] - moved[m]) / DIFFERENCE_STEP;
        }
        loss_of(bundle, seen, residuals, weights);
        for (int m = 0; m < MEASURES; m++) {
            rows[m][UNKNOWNS] = residuals[m];
            normal_add(SIZE, blocks[seen->ball].matrix, rows[m], weights[m]);
        }
    }
    for (int ball = 0; ball < bundle->ball_count; ball++)
        for (int k = 0; k < BALL_UNKNOWNS; k++) {
            const double weight = pow(ball_prior(bundle, k), -2);
            blocks[ball].matrix[k * SIZE + k] += weight;
            blocks[ball].matrix[k * SIZE + UNKNOWNS] -= weight * bundle->unknowns.balls[ball][k];
        }
}

/* Which system solve() is to solve. Start from WHOLE_SYSTEM. */
struct system {
    double damping;
    int muted_ball;                      /* its residuals do not act on the shared unknowns */
    bool drops_muted_ball;               /* nor does it help to determine them */
    const struct bundle_unknowns *right; /* in place of the right-hand side, if not NULL */
};

static const struct system WHOLE_SYSTEM = {.muted_ball = NONE};

static bool reduce_block(const struct block *blocks, int ball, const struct system *system,
                         struct block *reduced)
{
    *reduced = blocks[ball];
    for (int k = 0; k < UNKNOWNS; k++) {
        reduced->matrix[k * SIZE + k] *= 1 + system->damping;
        if (system->right)
            reduced->matrix[k * SIZE + UNKNOWNS] = k < BALL_UNKNOWNS ? system->right->balls[ball][k] : 0;
    }
    return normal_eliminate(SIZE, reduced->matrix, BALL_UNKNOWNS);
}

static bool solve(const struct bundle *bundle, const struct block *blocks, struct system system,
                  struct bundle_unknowns *step)
{
    double matrix[SHARED_SIZE * SHARED_SIZE] = {0}, unknowns[UNKNOWNS];
    struct block reduced;
    for (int k = 0; k < SHARED_UNKNOWNS; k++) {
        const double weight = pow(SHARED_PRIORS[k], -2);
        matrix[k * SHARED_SIZE + k] = k < SCANNER_UNKNOWNS && bundle->is_held[k] ? 1e60 : weight;
        matrix[k * SHARED_SIZE + SHARED_UNKNOWNS] =
            system.right ? system.right->shared[k]
                         : weight * (starting_value(bundle, k) - bundle->unknowns.shared[k]);
    }
    for (int ball = 0; ball < bundle->ball_count; ball++) {
        if (!reduce_block(blocks, ball, &system, &reduced))
            return false;
        const int end = ball != system.muted_ball ? SHARED_SIZE
                        : system.drops_muted_ball ? 0
                                                  : SHARED_UNKNOWNS;
        for (int i = 0; i < end; i++)
            for (int j = i; j < end; j++)
                matrix[i * SHARED_SIZE + j] += reduced.matrix[(BALL_UNKNOWNS + i) * SIZE + BALL_UNKNOWNS + j];
    }
    if (!normal_solve(SHARED_SIZE, matrix, step->shared))
        return false;
    memcpy(unknowns + BALL_UNKNOWNS, step->shared, sizeof step->shared);
    for (int ball = 0; ball < bundle->ball_count; ball++) {
        reduce_block(blocks, ball, &system, &reduced);
        normal_substitute(SIZE, reduced.matrix, BALL_UNKNOWNS, unknowns);
        memcpy(step->balls[ball], unknowns, sizeof step->balls[ball]);
    }
    return true;
}

/* Takes one step, with more damping until it lowers the cost. Returns by how much. */
static double take_step(struct bundle *bundle, const struct block *blocks, double *damping)
{
    const double cost = cost_of(bundle, &bundle->unknowns);
    struct system system = WHOLE_SYSTEM;
    struct bundle_unknowns moved = bundle->unknowns;
    for (system.damping = *damping; system.damping < 1e3; system.damping = fmax(30 * system.damping, 1e-8)) {
        if (!solve(bundle, blocks, system, &moved))
            continue;
        for (int k = 0; k < SHARED_UNKNOWNS; k++)
            moved.shared[k] = k < SCANNER_UNKNOWNS && bundle->is_held[k]
                                  ? bundle->unknowns.shared[k]
                                  : moved.shared[k] + bundle->unknowns.shared[k];
        for (int ball = 0; ball < bundle->ball_count; ball++)
            for (int k = 0; k < BALL_UNKNOWNS; k++)
                moved.balls[ball][k] += bundle->unknowns.balls[ball][k];
        /* A negative distance would be the other direction of rotation. */
        const double gain = moved.shared[SHARED_DISTANCE] > 0.05 ? cost - cost_of(bundle, &moved) : 0;
        if (gain > 0) {
            bundle->unknowns = moved;
            *damping = system.damping / 30;
            return gain;
        }
    }
    return 0;
}

bool bundle_fit(struct bundle *bundle, int most_steps, struct error *error)
{
    struct block *blocks = malloc((size_t)bundle->ball_count * sizeof *blocks);
    float *samples = malloc(2 * (size_t)bundle->observation_count * sizeof *samples);
    const bool ok = (blocks && samples) || OUT_OF_MEMORY(error, "the fit to the balls");
    double damping = 1e-7, gain = INFINITY;
    for (int step = 0; ok; step++) {
        estimate_errors(bundle, samples);
        if (step == most_steps || (gain < 1e-3 && step > 2))
            break;
        linearise(bundle, NONE, blocks);
        gain = take_step(bundle, blocks, &damping);
    }
    free(blocks);
    free(samples);
    return ok;
}

/* The change of each quantity under the solution of a system; NaN if there is none. */
static void changes_of(const struct bundle *bundle, const struct block *blocks, struct system system,
                       const struct bundle_unknowns *gradients, int count, double *changes)
{
    struct bundle_unknowns step;
    const bool is_solved = solve(bundle, blocks, system, &step);
    for (int i = 0; i < count; i++) {
        changes[i] = is_solved ? 0 : NAN;
        for (int k = 0; is_solved && k < SHARED_UNKNOWNS; k++)
            changes[i] += gradients[i].shared[k] * step.shared[k];
        for (int ball = 0; is_solved && ball < bundle->ball_count; ball++)
            for (int k = 0; k < BALL_UNKNOWNS; k++)
                changes[i] += gradients[i].balls[ball][k] * step.balls[ball][k];
    }
}

/* The variance is the largest of three:
 * - the Jacobian's, which holds for independent errors;
 * - the jackknife's over sectors of the arc, for errors that last over many views, as from a wobbling stage;
 * - that over the balls, for errors that stay with a ball, as from its mount. With few balls the jackknife
 *   overstates it and the sandwich estimator understates it, so it takes the product of their two changes. */
bool bundle_uncertainties(struct bundle *bundle, const struct bundle_unknowns *gradients, int count,
                          double *deviations, struct error *error)
{
    struct block *blocks = malloc((size_t)bundle->ball_count * sizeof *blocks);
    double *numbers = calloc(5 * (size_t)count, sizeof *numbers);
    const bool ok = (blocks && numbers) || OUT_OF_MEMORY(error, "the fit to the balls");
    if (ok) {
        double *whole = numbers, *muted = whole + count, *dropped = muted + count;
        double *over_balls = dropped + count, *over_sectors = over_balls + count;
        linearise(bundle, NONE, blocks);
        changes_of(bundle, blocks, WHOLE_SYSTEM, gradients, count, whole);
        for (int i = 0; i < count; i++)
            changes_of(bundle, blocks, (struct system){.muted_ball = NONE, .right = &gradients[i]},
                       &gradients[i], 1, &deviations[i]);
        for (int ball = 0; ball < bundle->ball_count; ball++) {
            changes_of(bundle, blocks, (struct system){.muted_ball = ball}, gradients, count, muted);
            changes_of(bundle, blocks, (struct system){.muted_ball = ball, .drops_muted_ball = true},
                       gradients, count, dropped);
            for (int i = 0; i < count; i++)
                over_balls[i] += (muted[i] - whole[i]) * (dropped[i] - whole[i]);
        }
        for (int sector = 0; sector < SECTORS; sector++) {
            linearise(bundle, sector, blocks);
            changes_of(bundle, blocks, WHOLE_SYSTEM, gradients, count, dropped);
            for (int i = 0; i < count; i++)
                over_sectors[i] += pow(dropped[i] - whole[i], 2) * (SECTORS - 1) / SECTORS;
        }
        for (int i = 0; i < count; i++)
            deviations[i] = deviations[i] >= 0
                                ? sqrt(fmax(deviations[i], fmax(over_balls[i], over_sectors[i])))
                                : INFINITY;
    }
    free(blocks);
    free(numbers);
    return ok;
}
