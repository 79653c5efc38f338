/* Decides which parameters to search for, and whether a measured value replaces the config's. */
#include "align/align.h"

#include "align/fit/fit.h"
#include "align/locate.h"

enum { MIN_COLUMNS = 12, MIN_VIEWS = 10, MIN_ROWS_FOR_TILT = 12, MAX_ROW_OFFSET_ROUNDS = 3 };

/* The largest uncertainties that count as confident. The offset's limit is in binned pixels. A wide detector
 * is compared in stack columns of many pixels, so its limit is a fraction of one such column. */
static const double MAX_OFFSET_ERROR_PX = 0.2, MAX_OFFSET_ERROR_COLUMNS = 0.1, MAX_TILT_ERROR_DEG = 0.2;

/* An estimate contradicts a value that is more than this many standard deviations away. The threshold is
 * higher for an estimate that is not confident, because its uncertainty is itself poorly known. */
static const double CONTRADICTION_SIGMAS = 4, ROUGH_CONTRADICTION_SIGMAS = 5;

/* In binned pixels. A smaller shift of the axis, or of the detector's edge by a tilt, is invisible in the
 * volume, and is within the bias that aliased edges cause in the estimate. */
static const double MIN_CHANGE_PX = 0.12;

/* In unbinned pixels. A calibrated scanner knows its offset better than the projections can determine it. */
static const double MIN_CALIBRATED_CHANGE_PX = 0.25;

/* In binned pixels. A smaller error in the row offset does little but shift the volume by that much. */
static const double MIN_ROW_CHANGE_PX = 1;

/* The largest uncertainty of a confident row offset, as a fraction of the detector's height. */
static const double MAX_ROW_ERROR_FRACTION = 0.05;

/* In binned pixels. An offset given in the config draws a warning only if it is wrong by more than this. */
static const double MIN_WARNED_ERROR_PX = 0.5;

static struct estimate estimate_of(double found, double uncertainty, double max_error, double given)
{
    const bool is_confident = uncertainty <= max_error;
    return (struct estimate){is_confident ? found : given, uncertainty, is_confident, found};
}

static struct estimate offset_estimate(const struct align_request *request, const struct location *location,
                                       bool is_tilt_fixed)
{
    const struct scanner *given = &request->geometry->scanner;
    const struct conditional *fixed = &location->offset_at_tilt;
    return estimate_of(
        location->axis.offset_px +
            (is_tilt_fixed ? fixed->slope * (given->axis_tilt_deg - location->axis.tilt_deg) : 0),
        is_tilt_fixed ? fixed->uncertainty : location->offset_uncertainty_px,
        fmax(MAX_OFFSET_ERROR_PX * request->scan->transform.bin,
             MAX_OFFSET_ERROR_COLUMNS * location->column_px),
        given->axis_offset_px);
}

static struct estimate tilt_estimate(const struct align_request *request, const struct location *location,
                                     bool is_offset_fixed)
{
    const struct scanner *given = &request->geometry->scanner;
    const struct conditional *fixed = &location->tilt_at_offset;
    return estimate_of(
        location->axis.tilt_deg +
            (is_offset_fixed ? fixed->slope * (given->axis_offset_px - location->axis.offset_px) : 0),
        is_offset_fixed ? fixed->uncertainty : location->tilt_uncertainty_deg, MAX_TILT_ERROR_DEG,
        given->axis_tilt_deg);
}

static bool contradicts(const struct estimate *estimate, double given, double min_change)
{
    return fabs(estimate->measured - given) >
           fmax((estimate->is_confident ? CONTRADICTION_SIGMAS : ROUGH_CONTRADICTION_SIGMAS) *
                    estimate->uncertainty,
                min_change);
}

static bool contradicts_offset(const struct align_request *request, const struct estimate *offset)
{
    const struct geometry_config *geometry = request->geometry;
    const bool is_calibrated =
        geometry->has_stated && geometry->stated.is_calibrated && !isnan(geometry->stated.axis_offset_px);
    return contradicts(
        offset, geometry->scanner.axis_offset_px,
        fmax(MIN_CHANGE_PX * request->scan->transform.bin, is_calibrated ? MIN_CALIBRATED_CHANGE_PX : 0));
}

static bool contradicts_tilt(const struct align_request *request, const struct estimate *tilt)
{
    const struct image_transform *transform = &request->scan->transform;
    return contradicts(tilt, request->geometry->scanner.axis_tilt_deg,
                       to_degrees(MIN_CHANGE_PX / (0.5 * int_max(transform->columns, transform->rows))));
}

static enum direction given_direction(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
}

static enum direction found_direction(const struct align_request *request, const struct location *location)
{
    if (!location->is_direction_decided)
        return given_direction(request);
    return location->axis.direction > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
}

static bool disputes_offset(const struct align_request *request, const struct location *location)
{
    const struct estimate offset = offset_estimate(request, location, false);
    return !request->finds_offset && offset.is_confident &&
           fabs(offset.measured - request->geometry->scanner.axis_offset_px) >
               MIN_WARNED_ERROR_PX * request->scan->transform.bin + CONTRADICTION_SIGMAS * offset.uncertainty;
}

static void warn_of_contradictions(const struct align_request *request, const struct location *location,
                                   const struct observer *observer)
{
    if (disputes_offset(request, location))
        finding_warn(
            observer, FINDING_WRONG_AXIS,
            "geometry.axis_offset_px is %g, but the projections suggest %.2f; \"auto\" would use that",
            request->geometry->scanner.axis_offset_px, location->axis.offset_px);
    if (!request->finds_direction && found_direction(request, location) != given_direction(request))
        finding_warn(observer, FINDING_WRONG_ANGLES,
                     "the projections suggest geometry.direction = \"%s\"; \"auto\" would use that",
                     direction_word(found_direction(request, location)));
}

/* The request with the offset and the direction free. The tilt is fixed if there are too few rows to fit
 * it. */
static struct align_request with_free_parameters(const struct align_request *request)
{
    struct align_request unconstrained = *request;
    unconstrained.finds_offset = unconstrained.finds_direction = true;
    unconstrained.finds_tilt = request->finds_tilt && request->scan->transform.rows >= MIN_ROWS_FOR_TILT;
    return unconstrained;
}

static bool is_large_enough(const struct scan *scan)
{
    return scan->transform.columns >= MIN_COLUMNS && scan->view_count >= MIN_VIEWS;
}

/* A wrong offset or direction would bias the other parameters, so both are fitted even if the config gives
 * them. They are fixed at the config's values only if the free fit finds no axis. */
static bool locate(const struct align_request *request, struct pool *pool, const struct observer *observer,
                   struct location *location, struct error *error)
{
    const struct align_request unconstrained = with_free_parameters(request);
    struct align_request fixed = *request;
    fixed.finds_tilt = unconstrained.finds_tilt;
    *location = location_unknown();
    if (!is_large_enough(request->scan) || !(fixed.finds_offset || fixed.finds_tilt || fixed.finds_direction))
        return true;
    if (!(request->locate ? request->locate : locate_axis)(&unconstrained, pool, observer, location, error))
        return false;
    warn_of_contradictions(request, location, observer);
    const bool can_given_values_help =
        isinf(location->offset_uncertainty_px) && !(fixed.finds_offset && fixed.finds_direction);
    if (can_given_values_help &&
        !(request->locate ? request->locate : locate_axis)(&fixed, pool, observer, location, error))
        return false;
    if (location->rejection)
        observer_note(observer, NOTE_NOTICE, "no rotation axis fits the projections: %s",
                      location->rejection);
    return true;
}

static struct alignment alignment_of(const struct align_request *request, const struct location *location)
{
    const struct location unknown = location_unknown();
    const struct estimate offset = offset_estimate(request, location, false);
    /* If the config gives an offset that the projections confirm, fixing it may determine a tilt that the
     * joint fit cannot. */
    const bool is_offset_fixed = !request->finds_offset && !contradicts_offset(request, &offset) &&
                                 !tilt_estimate(request, location, false).is_confident;
    const double row_px = request->geometry->scanner.row_offset_px;
    const struct location *for_direction = request->finds_direction ? location : &unknown;
    return (struct alignment){request->finds_offset ? offset : offset_estimate(request, &unknown, false),
                              tilt_estimate(request, location, is_offset_fixed),
                              estimate_of(row_px, INFINITY, 0, row_px),
                              found_direction(request, for_direction),
                              for_direction->is_direction_decided,
                              location->rejection};
}

static void note_unused_measurement(const struct observer *observer, const char *key,
                                    const struct estimate *estimate)
{
    if (contradicts(estimate, estimate->value, 0))
        observer_note(observer, NOTE_NOTICE, "geometry.%s may be about %.2f (+- %.2g)", key,
                      estimate->measured, estimate->uncertainty);
}

bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error)
{
    struct location location;
    if (!locate(request, pool, observer, &location, error))
        return false;
    /* If the direction is undecided, the uncertainty must cover the best axis of both directions. */
    if (request->finds_direction) {
        location.offset_uncertainty_px = hypot(location.offset_uncertainty_px, location.offset_spread_px);
        location.tilt_uncertainty_deg = hypot(location.tilt_uncertainty_deg, location.tilt_spread_deg);
    }
    *alignment = alignment_of(request, &location);
    note_unused_measurement(observer, "axis_offset_px", &alignment->axis_offset_px);
    note_unused_measurement(observer, "axis_tilt_deg", &alignment->axis_tilt_deg);
    return true;
}

static bool choose_axis(const struct align_request *request, struct pool *pool,
                        const struct observer *observer, struct alignment *alignment, struct error *error)
{
    struct location location;
    if (!locate(request, pool, observer, &location, error))
        return false;
    *alignment = alignment_of(request, &location);
    struct estimate *offset = &alignment->axis_offset_px, *tilt = &alignment->axis_tilt_deg;
    const bool keeps_tilt = !contradicts_tilt(request, tilt);
    if (keeps_tilt && request->finds_offset)
        *offset = offset_estimate(request, &location, true);
    const bool keeps_offset = !contradicts_offset(request, offset);
    if (keeps_offset && !keeps_tilt && request->finds_offset)
        *tilt = tilt_estimate(request, &location, true);
    offset->value = keeps_offset ? request->geometry->scanner.axis_offset_px : offset->measured;
    tilt->value = keeps_tilt ? request->geometry->scanner.axis_tilt_deg : tilt->measured;
    return true;
}

/* Alternates between fitting the axis and fitting the row offset, since each depends on the other, until the
 * row offset stops changing. The result is used only if the direction is known: the wrong direction reverses
 * the vertical motion of features, from which the row offset is measured. */
static bool choose_row_offset(const struct align_request *request, struct pool *pool,
                              const struct observer *observer, struct estimate *row, struct error *error)
{
    const struct image_transform *transform = &request->scan->transform;
    const double given_px = request->geometry->scanner.row_offset_px,
                 min_change_px = MIN_ROW_CHANGE_PX * transform->bin;
    struct geometry_config geometry = *request->geometry;
    struct align_request unconstrained = with_free_parameters(request);
    unconstrained.geometry = &geometry;
    for (int round = 0; round < MAX_ROW_OFFSET_ROUNDS; round++) {
        struct location location;
        if (!locate_axis(&unconstrained, pool, observer, &location, error))
            return false;
        if (isinf(location.offset_at_tilt.uncertainty))
            break;
        struct estimate found;
        if (!row_offset_fit(&unconstrained, location.axis, pool, observer, &found, error))
            return false;
        observer_note(observer, NOTE_DETAIL, "alignment: row offset %.2f +- %.2f px", found.measured,
                      found.uncertainty);
        found.is_confident = found.uncertainty <= MAX_ROW_ERROR_FRACTION * transform->rows * transform->bin;
        if (!contradicts(&found, geometry.scanner.row_offset_px, min_change_px)) {
            if (!location.is_direction_decided && request->finds_direction)
                break;
            *row = found;
            row->value = contradicts(&found, given_px, min_change_px) ? found.measured : given_px;
            break;
        }
        geometry.scanner.row_offset_px = found.measured;
    }
    return true;
}

bool align_choose(const struct align_request *request, struct pool *pool, const struct observer *observer,
                  struct alignment *alignment, struct error *error)
{
    struct geometry_config geometry = *request->geometry;
    struct align_request at_row = *request;
    at_row.geometry = &geometry;
    const double given_px = geometry.scanner.row_offset_px;
    struct estimate row = estimate_of(given_px, INFINITY, 0, given_px);
    if (request->finds_row_offset && !request->locate && is_large_enough(request->scan) &&
        request->scan->transform.rows >= MIN_ROWS_FOR_TILT &&
        !choose_row_offset(request, pool, observer, &row, error))
        return false;
    geometry.scanner.row_offset_px = row.value;
    if (!choose_axis(&at_row, pool, observer, alignment, error))
        return false;
    alignment->row_offset_px = row;
    return true;
}
