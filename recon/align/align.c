/* Decides what to look for, and what of the answer to believe. */
#include "recon/align/align.h"

#include "recon/align/locate.h"

enum { LEAST_COLUMNS = 12, LEAST_ROWS_FOR_TILT = 12 };

/* The greatest uncertainties that count as confident. The offset's is in pixels as they are read, but a wide
 * panel is compared in columns of many pixels, and cannot do better than a share of one. */
static const double MOST_OFFSET_ERROR_PX = 0.2, MOST_OFFSET_ERROR_COLUMNS = 0.1, MOST_TILT_ERROR_DEG = 0.2;

/* A value is contradicted by an estimate that is this many of its uncertainties away. */
static const double CONTRADICTION = 3;

static struct estimate estimate_of(double found, double uncertainty, double most_error, double given)
{
    const bool is_confident = uncertainty <= most_error;
    return (struct estimate){is_confident ? found : given, uncertainty, is_confident, found};
}

static enum direction given_direction(const struct align_request *request)
{
    return request->geometry->direction == DIRECTION_REVERSED ? DIRECTION_REVERSED : DIRECTION_AS_GIVEN;
}

static struct alignment nothing_found(const struct align_request *request)
{
    const struct scanner *scanner = &request->geometry->scanner;
    return (struct alignment){estimate_of(0, INFINITY, 0, scanner->axis_offset_px),
                              estimate_of(0, INFINITY, 0, scanner->axis_tilt_deg), given_direction(request),
                              false, NULL};
}

static bool estimate_all(const struct align_request *request, struct pool *pool,
                         const struct observer *observer, struct alignment *alignment, struct error *error)
{
    const struct scanner *scanner = &request->geometry->scanner;
    struct location location;
    if (!locate_axis(request, pool, observer, &location, error))
        return false;
    const double most_offset_error = fmax(MOST_OFFSET_ERROR_PX * request->scan->window.bin,
                                          MOST_OFFSET_ERROR_COLUMNS * location.column_px);
    const enum direction direction = location.axis.sense > 0 ? DIRECTION_AS_GIVEN : DIRECTION_REVERSED;
    *alignment = (struct alignment){estimate_of(location.axis.offset_px, location.offset_uncertainty_px,
                                                most_offset_error, scanner->axis_offset_px),
                                    estimate_of(location.axis.tilt_deg, location.tilt_uncertainty_deg,
                                                MOST_TILT_ERROR_DEG, scanner->axis_tilt_deg),
                                    location.is_sense_decided ? direction : given_direction(request),
                                    location.is_sense_decided, location.objection};
    return true;
}

/* Returns whether there was anything to warn of. */
static bool warn_of_contradictions(const struct align_request *request, const struct alignment *found,
                                   const struct observer *observer)
{
    const struct estimate *offset = &found->axis_offset_px;
    const double given_px = request->geometry->scanner.axis_offset_px;
    const bool is_offset_wrong = !request->finds_offset && offset->is_confident &&
                                 fabs(offset->value - given_px) >
                                     0.5 * request->scan->window.bin + CONTRADICTION * offset->uncertainty;
    const bool is_direction_wrong = !request->finds_direction && found->direction != given_direction(request);
    if (is_offset_wrong)
        observer_note(
            observer, NOTE_WARNING,
            "geometry.axis_offset_px is %g, but the projections suggest %.2f; \"auto\" would use that",
            given_px, offset->value);
    if (is_direction_wrong)
        observer_note(observer, NOTE_WARNING,
                      "the projections suggest geometry.direction = \"%s\"; \"auto\" would use that",
                      direction_word(found->direction));
    return is_offset_wrong || is_direction_wrong;
}

/* An estimate too rough to use may still show that the value kept in its place is wrong. */
static void note_guess(const struct observer *observer, const char *key, const struct estimate *estimate)
{
    if (fabs(estimate->guess - estimate->value) > CONTRADICTION * estimate->uncertainty)
        observer_note(observer, NOTE_NOTICE,
                      "geometry.%s may be about %.2f (+- %.2g), which is too uncertain to use", key,
                      estimate->guess, estimate->uncertainty);
}

static bool is_answered(const struct align_request *request, const struct alignment *found)
{
    return (!request->finds_offset || found->axis_offset_px.is_confident) &&
           (!request->finds_tilt || found->axis_tilt_deg.is_confident) &&
           (!request->finds_direction || found->is_direction_confident);
}

bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error)
{
    struct align_request held = *request;
    held.finds_tilt = request->finds_tilt && request->scan->window.rows >= LEAST_ROWS_FOR_TILT;
    *alignment = nothing_found(request);
    if (request->scan->window.columns < LEAST_COLUMNS ||
        !(held.finds_offset || held.finds_tilt || held.finds_direction))
        return true;

    /* An offset or a direction that was merely left at its default would lead the rest astray, so both are
     * sought in any case. What is given only settles what the projections leave open. */
    struct align_request loose = held;
    loose.finds_offset = loose.finds_direction = true;
    struct alignment found;
    if (!estimate_all(&loose, pool, observer, &found, error))
        return false;
    const bool can_given_help = !warn_of_contradictions(&held, &found, observer) &&
                                !is_answered(&held, &found) && !(held.finds_offset && held.finds_direction);
    if (can_given_help && !estimate_all(&held, pool, observer, &found, error))
        return false;

    if (request->finds_offset)
        alignment->axis_offset_px = found.axis_offset_px;
    if (request->finds_tilt)
        alignment->axis_tilt_deg = found.axis_tilt_deg;
    if (request->finds_direction) {
        alignment->direction = found.direction;
        alignment->is_direction_confident = found.is_direction_confident;
    }
    alignment->objection = found.objection;
    if (found.objection)
        observer_note(observer, NOTE_NOTICE, "no axis fits: %s", found.objection);
    note_guess(observer, "axis_offset_px", &alignment->axis_offset_px);
    note_guess(observer, "axis_tilt_deg", &alignment->axis_tilt_deg);
    return true;
}
