/* Decides what to look for, and what of the answer to believe. */
#include "align/align.h"

#include "align/locate.h"
#include "align/row_offset.h"

enum { LEAST_COLUMNS = 12, LEAST_VIEWS = 10, LEAST_ROWS_FOR_TILT = 12, MOST_ROW_OFFSET_ROUNDS = 3 };

/* The greatest uncertainties that count as confident. The offset's is in pixels as they are read, but a wide
 * panel is compared in columns of many pixels, and cannot do better than a share of one. */
static const double MOST_OFFSET_ERROR_PX = 0.2, MOST_OFFSET_ERROR_COLUMNS = 0.1, MOST_TILT_ERROR_DEG = 0.2;

/* A value is contradicted by an estimate that is this many of its uncertainties away: a confident estimate,
 * and a rough one, whose uncertainty is itself less sure. */
static const double CONTRADICTION = 4, ROUGH_CONTRADICTION = 5;

/* In pixels as they are read. A smaller move of the axis, or of the panel's edge by a tilt, cannot be seen in
 * the volume, and lies within the bias that aliased edges give the estimate. */
static const double LEAST_CHANGE_PX = 0.12;

/* In the whole image's pixels: a calibrated scanner's offset is known better than the views can tell it. */
static const double LEAST_CALIBRATED_CHANGE_PX = 0.25;

/* In pixels as they are read. A row offset that is out by less hardly does more than move the volume by as
 * much. */
static const double LEAST_ROW_CHANGE_PX = 1;

/* Of the detector's height: the greatest uncertainty of a confident row offset. */
static const double MOST_ROW_ERROR_SHARE = 0.05;

/* In pixels as they are read: a typed offset must be this wrong to be worth a warning. */
static const double LEAST_WARNED_ERROR_PX = 0.5;

static struct estimate estimate_of(double found, double uncertainty, double most_error, double given)
{
    const bool is_confident = uncertainty <= most_error;
    return (struct estimate){is_confident ? found : given, uncertainty, is_confident, found};
}

static struct estimate offset_estimate(const struct align_request *request, const struct location *location,
                                       bool holds_tilt)
{
    const struct scanner *given = &request->geometry->scanner;
    const struct conditional *held = &location->offset_at_tilt;
    return estimate_of(location->axis.offset_px +
                           (holds_tilt ? held->slope * (given->axis_tilt_deg - location->axis.tilt_deg) : 0),
                       holds_tilt ? held->uncertainty : location->offset_uncertainty_px,
                       fmax(MOST_OFFSET_ERROR_PX * request->scan->window.bin,
                            MOST_OFFSET_ERROR_COLUMNS * location->column_px),
                       given->axis_offset_px);
}

static struct estimate tilt_estimate(const struct align_request *request, const struct location *location,
                                     bool holds_offset)
{
    const struct scanner *given = &request->geometry->scanner;
    const struct conditional *held = &location->tilt_at_offset;
    return estimate_of(
        location->axis.tilt_deg +
            (holds_offset ? held->slope * (given->axis_offset_px - location->axis.offset_px) : 0),
        holds_offset ? held->uncertainty : location->tilt_uncertainty_deg, MOST_TILT_ERROR_DEG,
        given->axis_tilt_deg);
}

static bool contradicts(const struct estimate *estimate, double given, double least_change)
{
    return fabs(estimate->guess - given) >
           fmax((estimate->is_confident ? CONTRADICTION : ROUGH_CONTRADICTION) * estimate->uncertainty,
                least_change);
}

static bool contradicts_offset(const struct align_request *request, const struct estimate *offset)
{
    const struct geometry_config *geometry = request->geometry;
    const bool is_calibrated =
        geometry->has_stated && geometry->stated.is_calibrated && !isnan(geometry->stated.axis_offset_px);
    return contradicts(
        offset, geometry->scanner.axis_offset_px,
        fmax(LEAST_CHANGE_PX * request->scan->window.bin, is_calibrated ? LEAST_CALIBRATED_CHANGE_PX : 0));
}

static bool contradicts_tilt(const struct align_request *request, const struct estimate *tilt)
{
    const struct window *window = &request->scan->window;
    return contradicts(tilt, request->geometry->scanner.axis_tilt_deg,
                       to_degrees(LEAST_CHANGE_PX / (0.5 * int_max(window->columns, window->rows))));
}

static enum direction given_direction(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
}

static enum direction found_direction(const struct align_request *request, const struct location *location)
{
    if (!location->is_sense_decided)
        return given_direction(request);
    return location->axis.sense > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
}

static void warn_of_contradictions(const struct align_request *request, const struct location *location,
                                   const struct observer *observer)
{
    const struct estimate offset = offset_estimate(request, location, false);
    const double given_px = request->geometry->scanner.axis_offset_px;
    if (!request->finds_offset && offset.is_confident &&
        fabs(offset.guess - given_px) >
            LEAST_WARNED_ERROR_PX * request->scan->window.bin + CONTRADICTION * offset.uncertainty)
        observer_note(
            observer, NOTE_WARNING,
            "geometry.axis_offset_px is %g, but the projections suggest %.2f; \"auto\" would use that",
            given_px, offset.guess);
    if (!request->finds_direction && found_direction(request, location) != given_direction(request))
        observer_note(observer, NOTE_WARNING,
                      "the projections suggest geometry.direction = \"%s\"; \"auto\" would use that",
                      direction_word(found_direction(request, location)));
}

static struct align_request loosened(const struct align_request *request)
{
    struct align_request loose = *request;
    loose.finds_offset = loose.finds_direction = true;
    loose.finds_tilt = request->finds_tilt && request->scan->window.rows >= LEAST_ROWS_FOR_TILT;
    return loose;
}

static bool is_large_enough(const struct scan *scan)
{
    return scan->window.columns >= LEAST_COLUMNS && scan->view_count >= LEAST_VIEWS;
}

/* A wrong offset or direction would lead the rest astray, so both are sought even if they are typed. What is
 * typed is held only if no axis stands out without it. */
static bool locate(const struct align_request *request, struct pool *pool, const struct observer *observer,
                   struct location *location, struct error *error)
{
    const struct align_request loose = loosened(request);
    struct align_request held = *request;
    held.finds_tilt = loose.finds_tilt;
    *location = location_unknown();
    if (!is_large_enough(request->scan) || !(held.finds_offset || held.finds_tilt || held.finds_direction))
        return true;
    if (!locate_axis(&loose, pool, observer, location, error))
        return false;
    warn_of_contradictions(request, location, observer);
    const bool can_typed_help =
        isinf(location->offset_uncertainty_px) && !(held.finds_offset && held.finds_direction);
    if (can_typed_help && !locate_axis(&held, pool, observer, location, error))
        return false;
    if (location->objection)
        observer_note(observer, NOTE_NOTICE, "no axis fits: %s", location->objection);
    return true;
}

static struct alignment alignment_of(const struct align_request *request, const struct location *location)
{
    const struct location unknown = location_unknown();
    const struct estimate offset = offset_estimate(request, location, false);
    /* A typed offset that the views bear out may settle a tilt that they leave open. */
    const bool holds_offset = !request->finds_offset && !contradicts_offset(request, &offset) &&
                              !tilt_estimate(request, location, false).is_confident;
    const double row_px = request->geometry->scanner.row_offset_px;
    const struct location *of_direction = request->finds_direction ? location : &unknown;
    return (struct alignment){request->finds_offset ? offset : offset_estimate(request, &unknown, false),
                              tilt_estimate(request, location, holds_offset),
                              estimate_of(row_px, INFINITY, 0, row_px),
                              found_direction(request, of_direction),
                              of_direction->is_sense_decided,
                              location->objection};
}

static void note_rough_guess(const struct observer *observer, const char *key,
                             const struct estimate *estimate)
{
    if (contradicts(estimate, estimate->value, 0))
        observer_note(observer, NOTE_NOTICE, "geometry.%s may be about %.2f (+- %.2g)", key, estimate->guess,
                      estimate->uncertainty);
}

bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error)
{
    struct location location;
    if (!locate(request, pool, observer, &location, error))
        return false;
    if (request->finds_direction) {
        location.offset_uncertainty_px = hypot(location.offset_uncertainty_px, location.offset_spread_px);
        location.tilt_uncertainty_deg = hypot(location.tilt_uncertainty_deg, location.tilt_spread_deg);
    }
    *alignment = alignment_of(request, &location);
    note_rough_guess(observer, "axis_offset_px", &alignment->axis_offset_px);
    note_rough_guess(observer, "axis_tilt_deg", &alignment->axis_tilt_deg);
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
    offset->value = keeps_offset ? request->geometry->scanner.axis_offset_px : offset->guess;
    tilt->value = keeps_tilt ? request->geometry->scanner.axis_tilt_deg : tilt->guess;
    return true;
}

/* The row offset is measured about an axis, which in turn is found better with the right row offset. It needs
 * the direction, since the other one turns each feature's rise into a fall. */
static bool choose_row_offset(const struct align_request *request, struct pool *pool,
                              const struct observer *observer, struct estimate *row, struct error *error)
{
    const struct window *window = &request->scan->window;
    const double given_px = request->geometry->scanner.row_offset_px,
                 least_change_px = LEAST_ROW_CHANGE_PX * window->bin;
    struct geometry_config geometry = *request->geometry;
    struct align_request loose = loosened(request);
    loose.geometry = &geometry;
    for (int round = 0; round < MOST_ROW_OFFSET_ROUNDS; round++) {
        struct location location;
        if (!locate_axis(&loose, pool, observer, &location, error))
            return false;
        if (isinf(location.offset_at_tilt.uncertainty))
            break;
        struct estimate found;
        if (!row_offset_fit(&loose, location.axis, pool, observer, &found, error))
            return false;
        observer_note(observer, NOTE_DETAIL, "alignment: row offset %.2f +- %.2f px", found.guess,
                      found.uncertainty);
        found.is_confident = found.uncertainty <= MOST_ROW_ERROR_SHARE * window->rows * window->bin;
        if (!contradicts(&found, geometry.scanner.row_offset_px, least_change_px)) {
            if (!location.is_sense_decided && request->finds_direction)
                break;
            *row = found;
            row->value = contradicts(&found, given_px, least_change_px) ? found.guess : given_px;
            break;
        }
        geometry.scanner.row_offset_px = found.guess;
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
    if (request->finds_row_offset && is_large_enough(request->scan) &&
        request->scan->window.rows >= LEAST_ROWS_FOR_TILT &&
        !choose_row_offset(request, pool, observer, &row, error))
        return false;
    geometry.scanner.row_offset_px = row.value;
    if (!choose_axis(&at_row, pool, observer, alignment, error))
        return false;
    alignment->row_offset_px = row;
    return true;
}
