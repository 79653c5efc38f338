#include "align/balls/balls.h"

#include "align/balls/tracks.h"
#include "correct/attenuation.h"
#include "scan/poses.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_BALLS = 2, ROUGH_STEPS = 15, FINE_STEPS = 40, SEARCH_BYTES = 1 << 19 };

/* Views closer together than this add little, so at most 800 are read. */
static const double LEAST_STEP_DEG = 0.45;

/* Bearing balls of grade 25 are round to 0.6 um, which is this share of a 2 mm ball. */
static const double LEAST_STRETCH_SPREAD = 3e-4;
static const double UNKNOWN_STRETCH_SPREAD = 0.03;

#define PHANTOM_ADVICE                                                                                       \
    "calibrate needs a scan of two or more dense balls, 4 pixels to a quarter of the image wide, at "        \
    "different heights and off the rotation axis"

/* One of the scan's views that are read, in the order of the bundle's. */
struct chosen_view {
    int view;
    double angle_deg;
    struct shadow *shadows;
    int shadow_count;
};

struct reading {
    const struct balls_request *request;
    const struct observer *observer;
    struct chosen_view *views;
    int view_count;
    atomic_int next_view;
};

static int compare_views(const void *left, const void *right)
{
    const struct chosen_view *a = left, *b = right;
    return a->angle_deg != b->angle_deg ? (a->angle_deg > b->angle_deg ? 1 : -1) : a->view - b->view;
}

/* Sorts the views by their angles as given, starting after the widest gap, and thins them. */
static bool choose_views(struct reading *reading, struct error *error)
{
    const struct scan *scan = reading->request->scan;
    struct geometry_config geometry = *reading->request->geometry;
    geometry.direction = DIRECTION_AS_GIVEN;
    int image_count = scan->projections.count;
    double *angles_deg = NULL;
    if (!geometry_angles(&geometry, &image_count, &angles_deg, error))
        return false;
    const int count = scan->view_count;
    struct chosen_view *views = reading->views = calloc((size_t)count, sizeof *views);
    for (int view = 0; views && view < count; view++) {
        const double angle_deg = angles_deg[scan_image_of(scan, view)];
        views[view] = (struct chosen_view){view, .angle_deg = angle_deg - 360 * floor(angle_deg / 360)};
    }
    free(angles_deg);
    if (!views)
        return OUT_OF_MEMORY(error, "the angles");
    qsort(views, (size_t)count, sizeof *views, compare_views);
    int first = 0;
    double widest_deg = views[0].angle_deg + 360 - views[count - 1].angle_deg;
    for (int i = 1; i < count; i++)
        if (views[i].angle_deg - views[i - 1].angle_deg > widest_deg + 1e-6) {
            widest_deg = views[i].angle_deg - views[i - 1].angle_deg;
            first = i;
        }
    for (int i = 0; i < first; i++)
        views[i].angle_deg += 360;
    qsort(views, (size_t)count, sizeof *views, compare_views);
    for (int i = 0; i < count; i++)
        if (i == 0 || views[i].angle_deg - views[reading->view_count - 1].angle_deg >= LEAST_STEP_DEG)
            views[reading->view_count++] = views[i];
    return scan_files_check_table(scan->files, &geometry, error);
}

static double aspect_of(const struct scanner *scanner)
{
    return scanner->pixel_mm[1] / scanner->pixel_mm[0];
}

/* One task for each reading thread that the memory allows. They take views from a shared counter. */
static bool read_views(void *context, int reader, int thread, struct error *error)
{
    (void)thread;
    struct reading *reading = context;
    const struct balls_request *request = reading->request;
    struct scan_reader own;
    const struct scan *scan = scan_reader_open(request->scan, &own);
    const int columns = scan->transform.columns, rows = scan->transform.rows;
    float *image = malloc(shadows_image_floats(columns, rows) * sizeof *image);
    struct shadow shadows[MOST_SHADOWS];
    bool ok = image || OUT_OF_MEMORY(error, "a projection");
    for (int i; ok && (i = atomic_fetch_add(&reading->next_view, 1)) < reading->view_count;) {
        struct chosen_view *view = &reading->views[i];
        ok = observer_may_continue(reading->observer, error) &&
             attenuation_read_rows(request->calibration, scan, view->view, (struct span){0, rows}, image,
                                   error);
        const int count =
            ok ? shadows_find(image, columns, rows, aspect_of(&request->geometry->scanner), shadows) : 0;
        view->shadows = count > 0 ? malloc((size_t)count * sizeof *shadows) : NULL;
        if (view->shadows) {
            memcpy(view->shadows, shadows, (size_t)count * sizeof *shadows);
            view->shadow_count = count;
        } else if (count) {
            ok = OUT_OF_MEMORY(error, "the search for balls");
        }
        if (reader == 0)
            observer_progress(reading->observer, (i + 1.0) / reading->view_count);
    }
    if (!ok)
        atomic_store(&reading->next_view, reading->view_count);
    scan_reader_close(&own);
    free(image);
    return ok;
}

static bool find_shadows(struct reading *reading, struct pool *pool, struct error *error)
{
    const struct scan *scan = reading->request->scan;
    const int rows = scan->transform.rows;
    const uint64_t memory_bytes = reading->request->memory_bytes;
    const uint64_t reader_bytes = scan_scratch_bytes(scan, rows) + (uint64_t)rows * scan_row_bytes(scan) +
                                  shadows_image_floats(scan->transform.columns, rows) * sizeof(float) +
                                  SEARCH_BYTES;
    if (reader_bytes > memory_bytes)
        return REFUSE(error,
                      "searching a projection for balls takes %s of memory, but only %s is available; raise "
                      "compute.host_memory_mb, or set projections.bin",
                      text_bytes(reader_bytes).text, text_bytes(memory_bytes).text);
    observer_stage(reading->observer, "finding the balls");
    const bool ok = pool_run(pool, read_views, reading,
                             size_count(memory_bytes, reader_bytes, 1, pool_threads(pool)), error);
    observer_stage(reading->observer, NULL);
    return ok;
}

/* From the cropped and binned image to the one that the config describes, with the detector's shift undone.
 */
static struct shadow in_whole_image(const struct balls_request *request, int view, struct shadow shadow)
{
    const struct geometry_config *geometry = request->geometry;
    const struct image_transform *transform = &request->scan->transform;
    const double sides[2] = {transform->columns, transform->rows},
                 steps[2] = {1, aspect_of(&geometry->scanner)};
    for (int m = MEASURE_X; m <= MEASURE_Y; m++) {
        shadow.values[m] = transform->bin * (shadow.values[m] - steps[m] * (sides[m] - 1) / 2) +
                           steps[m] * transform->shift_px[m];
        shadow.errors[m] *= transform->bin;
    }
    if (geometry->shifts_px)
        shadow.values[MEASURE_X] +=
            geometry->shift_factor * geometry->shifts_px[scan_image_of(request->scan, view)];
    shadow.radius *= transform->bin;
    shadow.edge_radius *= transform->bin;
    return shadow;
}

static bool fill_bundle(const struct reading *reading, struct bundle *bundle, struct error *error)
{
    size_t count = 1;
    for (int i = 0; i < reading->view_count; i++)
        count += (size_t)reading->views[i].shadow_count;
    bundle->views = calloc((size_t)int_max(reading->view_count, 1), sizeof *bundle->views);
    bundle->observations = calloc(count, sizeof *bundle->observations);
    if (!bundle->views || !bundle->observations)
        return OUT_OF_MEMORY(error, "the balls' shadows");
    const struct image_transform *transform = &reading->request->scan->transform;
    const double sides[2] = {transform->columns, transform->rows}, steps[2] = {1, aspect_of(&bundle->start)};
    for (int m = MEASURE_X; m <= MEASURE_Y; m++) {
        bundle->image_min[m] = steps[m] * (transform->shift_px[m] - transform->bin * (sides[m] - 1) / 2);
        bundle->image_max[m] = steps[m] * (transform->shift_px[m] + transform->bin * (sides[m] - 1) / 2);
    }
    bundle->view_count = reading->view_count;
    for (int i = 0; i < reading->view_count; i++) {
        const struct chosen_view *view = &reading->views[i];
        const double angle_rad = to_radians(view->angle_deg);
        bundle->views[i] =
            (struct bundle_view){angle_rad, cos(angle_rad), sin(angle_rad), bundle->observation_count,
                                 bundle->observation_count + view->shadow_count};
        for (int j = 0; j < view->shadow_count; j++)
            bundle->observations[bundle->observation_count++] = (struct observation){
                in_whole_image(reading->request, view->view, view->shadows[j]), i, NO_BALL, NO_BALL};
    }
    return true;
}

static bool observe(const struct balls_request *request, struct pool *pool, const struct observer *observer,
                    struct bundle *bundle, struct error *error)
{
    struct reading reading = {request, observer, .view_count = 0};
    const bool ok = choose_views(&reading, error) && find_shadows(&reading, pool, error) &&
                    fill_bundle(&reading, bundle, error);
    for (int i = 0; i < reading.view_count; i++)
        free(reading.views[i].shadows);
    free(reading.views);
    return ok;
}

/* Fits the balls that the observations name, from the starting values. The pitch and the yaw would only make
 * this rough fit less stable. */
static bool fit_afresh(struct bundle *bundle, int sense, struct error *error)
{
    bundle_restart(bundle, sense);
    for (int ball = 0; ball < bundle->ball_count; ball++)
        bundle_triangulate(bundle, ball);
    bundle->is_held[SHARED_PITCH] = bundle->is_held[SHARED_YAW] = true;
    const bool ok = bundle_fit(bundle, ROUGH_STEPS, error);
    bundle->is_held[SHARED_YAW] = false;
    return ok && bundle_fit(bundle, ROUGH_STEPS, error);
}

/* A ball looks larger and moves faster on the source's side of the axis, so only one direction fits. The
 * config's is kept unless the other is clearly better: the log-likelihood ratio of n shadows is about 2 n
 * times the logarithm of the ratio of the scatters. */
static bool fit_direction(struct bundle *bundle, int given_sense, bool *is_found, struct error *error)
{
    struct bundle other = *bundle;
    if (!fit_afresh(bundle, given_sense, error) || !fit_afresh(&other, -given_sense, error))
        return false;
    const double evidence = log(bundle->scatter_px / other.scatter_px);
    *is_found = fabs(evidence) > fmax(0.05, 3 / sqrt(bundle->observation_count));
    if (*is_found && evidence > 0)
        *bundle = other;
    return true;
}

static int count_with_ball(const struct bundle *bundle)
{
    int count = 0;
    for (int i = 0; i < bundle->observation_count; i++)
        count += bundle->observations[i].ball != NO_BALL;
    return count;
}

static bool refuse_paths(int track_count, struct error *error)
{
    return REFUSE(
        error,
        "found %d tracks of round shadows, but no geometry explains them as two or more balls that turn "
        "with the stage; check geometry.angles_deg and projections.rotate_deg, and that the phantom "
        "stood firm. " PHANTOM_ADVICE,
        track_count);
}

/* Whether some ball's circle about the axis is wide enough to show perspective. */
static bool has_moving_ball(const struct bundle *bundle)
{
    enum { LEAST_RADIUS_PX = 4 };
    const struct scanner *start = &bundle->start;
    const double voxel_mm =
        bundle->bin * start->pixel_mm[0] * start->source_to_axis_mm / start->source_to_detector_mm;
    for (int ball = 0; ball < bundle->ball_count; ball++)
        if (hypot(bundle->unknowns.balls[ball][BALL_X], bundle->unknowns.balls[ball][BALL_Y]) >
            LEAST_RADIUS_PX * voxel_mm)
            return true;
    return false;
}

/* Leaves the bundle with its balls, their shadows and a geometry that is right but for the pitch. */
static bool identify_balls(const struct balls_request *request, const struct observer *observer,
                           struct bundle *bundle, bool *is_direction_found, struct error *error)
{
    enum { ROUNDS = 3, LEAST_LOST_SHADOWS = 5 };
    const struct geometry_config *geometry = request->geometry;
    const enum direction given = geometry->direction == DIRECTION_AUTO && geometry->has_stated
                                     ? geometry->stated.direction
                                     : geometry->direction;
    const int given_sense = given == DIRECTION_REVERSED ? -1 : 1;
    const int track_count = bundle->ball_count = tracks_link(bundle, request->scan->transform.whole_columns);
    if (track_count < 0)
        return OUT_OF_MEMORY(error, "the balls' tracks");
    const int tracked = count_with_ball(bundle);
    observer_note(observer, NOTE_DETAIL,
                  "found %d round shadows in %d projections; %d of them form %d tracks",
                  bundle->observation_count, bundle->view_count, tracked, track_count);
    if (track_count < LEAST_BALLS)
        return REFUSE(error, "found %s in the projections; " PHANTOM_ADVICE,
                      track_count ? "only one ball" : "no balls");
    if (!fit_direction(bundle, given_sense, is_direction_found, error))
        return false;
    for (int round = 0; round < ROUNDS; round++) {
        tracks_gather_balls(bundle, track_count);
        /* The first geometry may be too rough to find a ball in all its views. */
        if (round > 0)
            tracks_drop_false_balls(bundle);
        observer_note(observer, NOTE_DETAIL, "a fit to within %.3g px assigns %d shadows to %d balls",
                      bundle->scatter_px, count_with_ball(bundle), bundle->ball_count);
        if (bundle->ball_count == 0)
            return refuse_paths(track_count, error);
        /* Whole balls show the direction more clearly than their tracks did. */
        if (!(round == 0 ? fit_direction(bundle, given_sense, is_direction_found, error)
                         : bundle_fit(bundle, ROUGH_STEPS, error)) ||
            !observer_may_continue(observer, error))
            return false;
    }
    const bool explains_most = 2 * count_with_ball(bundle) > tracked;
    if (bundle->ball_count < LEAST_BALLS && explains_most)
        return REFUSE(error, "found only one ball in the projections; " PHANTOM_ADVICE);
    if (explains_most && !has_moving_ball(bundle))
        return REFUSE(error,
                      "the balls do not move from one projection to the next: they lie on the rotation axis, "
                      "or the stage did not turn; " PHANTOM_ADVICE);
    const int lost = tracks_drop_overlaps(bundle);
    if (!explains_most || count_with_ball(bundle) < bundle->view_count / 4 + 1)
        return refuse_paths(track_count, error);
    if (lost >= LEAST_LOST_SHADOWS && request->distance_mm)
        observer_note(
            observer, NOTE_WARNING,
            "%d round shadows belong to none of the %d balls that were located; if they are those of "
            "another ball, check that --ball-distance does not refer to it",
            lost, bundle->ball_count);
    if (geometry->direction != DIRECTION_AUTO && bundle->sense != given_sense)
        observer_note(
            observer, NOTE_WARNING,
            "the balls turn the other way than geometry.direction says; the fitted geometry corrects it");
    return true;
}

/* How the stretch of the shadows changes with height shows the pitch, as far as the balls and their mounts
 * are alike. So the spread of their own stretches is estimated in turn with the fit, if enough balls remain
 * after the two unknowns that a mean and a trend take. Dividing by one less than remain allows for the chance
 * that a few balls agree by luck. */
static bool fit_with_shapes(struct bundle *bundle, struct error *error)
{
    enum { ROUNDS = 3, LEAST_BALLS_FOR_SPREAD = 4 };
    bundle->uses_shapes = true;
    bundle->is_held[SHARED_PITCH] = false;
    bool ok = bundle_fit(bundle, FINE_STEPS, error);
    for (int round = 0; ok && round < ROUNDS && bundle->ball_count >= LEAST_BALLS_FOR_SPREAD; round++) {
        double sum = 0;
        for (int ball = 0; ball < bundle->ball_count; ball++)
            sum += pow(bundle->unknowns.balls[ball][BALL_STRETCH], 2);
        bundle->stretch_spread = fmax(sqrt(sum / (bundle->ball_count - 3)), LEAST_STRETCH_SPREAD);
        ok = bundle_fit(bundle, FINE_STEPS, error);
    }
    return ok;
}

static struct vector centre_of(const struct bundle *bundle, int ball)
{
    const double *unknowns = bundle->unknowns.balls[ball];
    return (struct vector){unknowns[BALL_X], unknowns[BALL_Y], unknowns[BALL_Z]};
}

static int compare_heights(const void *left, const void *right)
{
    const struct found_ball *a = left, *b = right;
    return (a->center_mm.z > b->center_mm.z) - (a->center_mm.z < b->center_mm.z);
}

/* Lists the balls in the bundle's order and scale. */
static void list_balls(const struct bundle *bundle, struct balls_result *result)
{
    result->ball_count = bundle->ball_count;
    for (int ball = 0; ball < bundle->ball_count; ball++)
        result->balls[ball] = (struct found_ball){centre_of(bundle, ball), 0};
    for (int i = 0; i < bundle->observation_count; i++)
        if (bundle->observations[i].ball != NO_BALL)
            result->balls[bundle->observations[i].ball].view_count++;
}

static void find_farthest(struct balls_result *result)
{
    result->farthest_mm = 0;
    for (int a = 0; a < result->ball_count; a++)
        for (int b = a + 1; b < result->ball_count; b++) {
            const double distance_mm =
                vector_length(vector_minus(result->balls[a].center_mm, result->balls[b].center_mm));
            if (distance_mm > result->farthest_mm) {
                result->farthest_mm = distance_mm;
                result->farthest[0] = a;
                result->farthest[1] = b;
            }
        }
}

/* The deviations of the scanner's unknowns, and after them that of ln(R / L), for the distance R to the axis
 * and L between the farthest balls. */
static bool measure_deviations(struct bundle *bundle, struct balls_result *result, double *deviations,
                               struct error *error)
{
    struct bundle_unknowns gradients[SCANNER_UNKNOWNS + 1] = {0}, *of_scale = &gradients[SCANNER_UNKNOWNS];
    for (int k = 0; k < SCANNER_UNKNOWNS; k++)
        gradients[k].shared[k] = 1;
    list_balls(bundle, result);
    find_farthest(result);
    of_scale->shared[SHARED_DISTANCE] = -1 / bundle->unknowns.shared[SHARED_DISTANCE];
    for (int end = 0; end < 2; end++)
        for (int k = BALL_X; k <= BALL_Z; k++)
            of_scale->balls[result->farthest[end]][k] =
                (bundle->unknowns.balls[result->farthest[1 - end]][k] -
                 bundle->unknowns.balls[result->farthest[end]][k]) /
                pow(result->farthest_mm, 2);
    return bundle_uncertainties(bundle, gradients, COUNT_OF(gradients), deviations, error);
}

/* An unknown is undetermined if its deviation exceeds what a ruler and a spirit level achieve, unless the fit
 * still rules out the starting value. The worst is held first, since that may settle the others. */
static bool hold_undetermined(struct bundle *bundle, struct balls_result *result, double *deviations,
                              struct error *error)
{
    const double limits[SCANNER_UNKNOWNS] = {0.03, 2.0 * bundle->bin, 10.0 * bundle->bin, 0.5, 0.5, 0.5};
    struct bundle start = *bundle;
    bundle_restart(&start, bundle->sense);
    while (measure_deviations(bundle, result, deviations, error)) {
        int worst = -1;
        for (int k = 0; k < SCANNER_UNKNOWNS; k++)
            if (!bundle->is_held[k] && deviations[k] > limits[k] &&
                fabs(bundle->unknowns.shared[k] - start.unknowns.shared[k]) < 4 * deviations[k] &&
                (worst < 0 || deviations[k] / limits[k] > deviations[worst] / limits[worst]))
                worst = k;
        if (worst < 0)
            return true;
        bundle_hold(bundle, worst);
        for (int ball = 0; ball < bundle->ball_count; ball++)
            bundle_triangulate(bundle, ball);
        if (!bundle_fit(bundle, FINE_STEPS, error))
            return false;
    }
    return false;
}

/* Scales the balls and the distance to the axis together, which leaves every shadow in its place. */
static void state_result(const struct bundle *bundle, double distance_mm, double *deviations,
                         struct balls_result *result)
{
    for (int k = 0; k < SCANNER_UNKNOWNS; k++)
        if (bundle->is_held[k])
            deviations[k] = INFINITY;
    struct scanner *scanner = &result->scanner;
    *scanner = bundle_scanner(bundle);
    const double scale =
        distance_mm ? distance_mm / result->farthest_mm : bundle->unknowns.shared[SHARED_DISTANCE];
    scanner->source_to_axis_mm =
        distance_mm ? scale * scanner->source_to_axis_mm : bundle->start.source_to_axis_mm;
    result->uncertainty =
        (struct scanner){distance_mm ? scanner->source_to_axis_mm * deviations[SCANNER_UNKNOWNS] : INFINITY,
                         scanner->source_to_detector_mm * deviations[SHARED_DISTANCE] /
                             bundle->unknowns.shared[SHARED_DISTANCE],
                         .axis_offset_px = deviations[SHARED_AXIS_OFFSET],
                         .row_offset_px = deviations[SHARED_ROW_OFFSET],
                         .axis_tilt_deg = deviations[SHARED_TILT],
                         .detector_yaw_deg = deviations[SHARED_YAW],
                         .detector_pitch_deg = deviations[SHARED_PITCH]};
    for (int ball = 0; ball < result->ball_count; ball++)
        result->balls[ball].center_mm = vector_scale(result->balls[ball].center_mm, scale);
    qsort(result->balls, (size_t)result->ball_count, sizeof *result->balls, compare_heights);
    find_farthest(result);
    result->direction = bundle->sense < 0 ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
    result->view_count = bundle->view_count;
    result->residual_px = bundle->scatter_px;
}

/* Compares the residuals with what the shadows' own errors explain. */
static bool check_residual(const struct bundle *bundle, const struct observer *observer, struct error *error)
{
    const double expected_px =
        hypot(bundle->typical_errors[MEASURE_X], bundle->typical_errors[MEASURE_Y]) / sqrt(2);
    if (bundle->scatter_px < fmax(4 * expected_px, 0.15 * bundle->bin))
        return true;
    char text[320];
    snprintf(text, sizeof text,
             "the balls stray from the best geometry by %.2g px, although each is located to %.2g px; check "
             "geometry.angles_deg, and that the phantom, the stage and the focal spot were steady",
             bundle->scatter_px, expected_px);
    if (bundle->scatter_px > fmax(4 * expected_px, 2 * bundle->bin))
        return REFUSE(error, "%s", text);
    observer_note(observer, NOTE_WARNING, "%s", text);
    return true;
}

/* A ball counts as crowded if three quarters of its shadows are. A few such among many do no harm. */
static void warn_of_crowding(const struct bundle *bundle, const struct observer *observer)
{
    int balance[MOST_BALLS] = {0}, count = 0;
    for (int i = 0; i < bundle->observation_count; i++)
        if (bundle->observations[i].ball != NO_BALL)
            balance[bundle->observations[i].ball] += bundle->observations[i].shadow.is_crowded ? 1 : -3;
    for (int ball = 0; ball < bundle->ball_count; ball++)
        count += balance[ball] > 0;
    if (4 * count >= bundle->ball_count)
        observer_note(
            observer, NOTE_WARNING,
            "%d of the %d balls nearly touch another in most projections, so the result is less accurate "
            "than its uncertainties say; leave a ball's width between them",
            count, bundle->ball_count);
}

/* Refuses a geometry that no config may hold. */
static bool check_geometry(const struct balls_request *request, const struct balls_result *result,
                           const struct observer *observer, struct error *error)
{
    const struct scanner *scanner = &result->scanner;
    const double factor = scanner->source_to_axis_mm / request->geometry->scanner.source_to_axis_mm;
    if (fmax(fabs(scanner->axis_tilt_deg),
             0.75 * fmax(fabs(scanner->detector_yaw_deg), fabs(scanner->detector_pitch_deg))) > 45)
        return REFUSE(
            error,
            "the balls show an axis tilt of %.1f degrees, a yaw of %.1f and a pitch of %.1f; if the rotation "
            "axis is horizontal in the images, set projections.rotate_deg",
            scanner->axis_tilt_deg, scanner->detector_yaw_deg, scanner->detector_pitch_deg);
    if (scanner->source_to_axis_mm > scanner->source_to_detector_mm)
        return REFUSE(error,
                      "the detector is found %.5g mm from the source, but the axis would be %.5g mm from it; "
                      "check geometry.pixel_mm and %s",
                      scanner->source_to_detector_mm, scanner->source_to_axis_mm,
                      request->distance_mm ? "--ball-distance" : "geometry.source_to_axis_mm");
    if (fabs(log(factor)) > log(1.25))
        observer_note(
            observer, NOTE_WARNING,
            "--ball-distance changes geometry.source_to_axis_mm by a factor of %.3g; check that it is the "
            "distance between the centres of balls %d and %d of the %d that were found",
            factor, result->farthest[0] + 1, result->farthest[1] + 1, result->ball_count);
    return true;
}

bool balls_calibrate(const struct balls_request *request, struct pool *pool, const struct observer *observer,
                     struct balls_result *result, struct error *error)
{
    struct bundle bundle = {request->geometry->scanner, request->scan->transform.bin,
                            .stretch_spread = UNKNOWN_STRETCH_SPREAD};
    double deviations[SCANNER_UNKNOWNS + 1];
    *result = (struct balls_result){0};
    const bool ok = observe(request, pool, observer, &bundle, error) &&
                    identify_balls(request, observer, &bundle, &result->is_direction_found, error) &&
                    fit_with_shapes(&bundle, error) &&
                    hold_undetermined(&bundle, result, deviations, error) &&
                    check_residual(&bundle, observer, error);
    if (ok) {
        warn_of_crowding(&bundle, observer);
        state_result(&bundle, request->distance_mm, deviations, result);
    }
    free(bundle.views);
    free(bundle.observations);
    return ok && check_geometry(request, result, observer, error);
}
