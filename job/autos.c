#include "job/autos.h"

#include "config/json_value.h"
#include "correct/shifts.h"
#include "fit/orbits/axis.h"
#include "scan/poses.h"

bool autos_resolve_shifts(struct job *job, struct error *error)
{
    struct geometry_config *geometry = &job->config.geometry;
    double factor = NAN;
    if (!geometry_check_shifts(geometry, job->scan.projections.count, error))
        return false;
    if (geometry->shift_origin != ORIGIN_AUTO)
        return true;
    if (!shifts_find_factor(geometry, &job->scan, &job->calibration, &factor, error))
        return false;
    geometry->undecided.shift_factor = isnan(factor);
    if (isnan(factor)) {
        observer_note(job->observer, NOTE_WARNING,
                      "the projections do not determine geometry.shift_factor; using %g",
                      geometry->shift_factor);
    } else {
        observer_note(job->observer, NOTE_NOTICE,
                      "found geometry.shift_factor = %g: the detector's shifts %s", factor,
                      factor == 0 ? "have been undone in the images" : "show in the images");
        geometry->shift_factor = factor;
    }
    geometry->shift_origin = ORIGIN_GIVEN;
    return true;
}

/* Adding zero turns a negative zero into a plain one. */
static double in_thousandths(double value)
{
    return round(value * 1000) / 1000 + 0.0;
}

static struct short_text beside_stated(const struct geometry_config *geometry, const char *value)
{
    return geometry->has_stated ? text_short("; the scanner file says %s", value) : (struct short_text){""};
}

struct short_text autos_beside_number(const struct geometry_config *geometry, double stated)
{
    return beside_stated(geometry, isnan(stated) ? "nothing" : text_short("%g", in_thousandths(stated)).text);
}

struct short_text autos_beside_direction(const struct geometry_config *geometry)
{
    const enum direction stated = geometry->stated.direction;
    const struct short_text quoted = text_short("\"%s\"", direction_word(stated));
    return beside_stated(geometry, stated == DIRECTION_AUTO ? "nothing" : quoted.text);
}

/* Whether the user wrote "auto" for a key, and so expects to be told the outcome. An "auto" that comes from a
 * scanner file does not count. */
static bool is_asked_for(const struct job *job, const char *key)
{
    return !job->config.geometry.has_stated &&
           cJSON_IsString(json_find(job->config.document, text_short("geometry.%s", key).text));
}

/* For a key that the user left out, only a value that differs from the default is worth a note. */
static enum note_level level_of(const struct job *job, const char *key, bool is_confident, bool is_changed)
{
    if (is_asked_for(job, key))
        return is_confident ? NOTE_NOTICE : NOTE_WARNING;
    return is_changed ? NOTE_NOTICE : NOTE_DETAIL;
}

static void note_undecided(const struct job *job, const char *key, const char *value, bool is_stated)
{
    observer_note(job->observer, level_of(job, key, false, false),
                  "the projections do not determine geometry.%s; using %s%s", key, value,
                  is_stated ? ", as the scanner file says" : "");
}

/* A new value is rounded, so that the figure that is printed reproduces the volume. Returns whether the
 * projections decided. */
static bool adopt(const struct job *job, const char *key, const struct estimate *estimate, double stated,
                  double *value)
{
    const struct geometry_config *geometry = &job->config.geometry;
    const bool is_changed = estimate->value != *value, is_stated = geometry->has_stated && !isnan(stated);
    if (!is_changed && !estimate->is_confident) {
        note_undecided(job, key, text_short("%g", in_thousandths(*value)).text, is_stated);
        return false;
    }
    const double guess = in_thousandths(estimate->measured);
    const char *remark = is_changed ? "" : is_stated ? ", which is kept" : "; the default is kept";
    observer_note(job->observer, level_of(job, key, estimate->is_confident, is_changed),
                  "found geometry.%s = %g (%s+- %.2g)%s%s", key, guess,
                  estimate->is_confident ? "" : "only roughly, ", estimate->uncertainty,
                  autos_beside_number(geometry, stated).text, remark);
    *value = is_changed ? guess : *value;
    return true;
}

static bool adopt_direction(struct job *job, const struct alignment *found)
{
    struct geometry_config *geometry = &job->config.geometry;
    const struct short_text quoted = text_short("\"%s\"", direction_word(found->direction));
    const enum direction stated = geometry->has_stated ? geometry->stated.direction : DIRECTION_AUTO;
    const bool is_changed = (found->direction == DIRECTION_REVERSED) != (stated == DIRECTION_REVERSED);
    if (found->is_direction_confident)
        observer_note(job->observer, level_of(job, "direction", true, is_changed),
                      "found geometry.direction = %s%s", quoted.text, autos_beside_direction(geometry).text);
    else
        note_undecided(job, "direction", quoted.text, stated != DIRECTION_AUTO);
    geometry->direction = found->direction;
    return found->is_direction_confident;
}

/* The request points to `fallback`, in which a direction that is "auto" has the scanner file's value. */
static struct align_request request_of(const struct job *job, struct geometry_config *fallback)
{
    const struct geometry_config *geometry = &job->config.geometry;
    *fallback = *geometry;
    if (geometry->direction == DIRECTION_AUTO && geometry->has_stated)
        fallback->direction = geometry->stated.direction;
    return (struct align_request){fallback,
                                  geometry->axis_offset_origin == ORIGIN_AUTO,
                                  geometry->axis_tilt_origin == ORIGIN_AUTO,
                                  geometry->direction == DIRECTION_AUTO,
                                  &job->scan,
                                  &job->calibration,
                                  budget_host_bytes(&job->resources),
                                  .finds_row_offset = geometry->row_offset_origin == ORIGIN_AUTO};
}

bool autos_measure_alignment(const struct job *job, struct alignment *alignment, struct error *error)
{
    if (geometry_has_poses(&job->config.geometry))
        return REFUSE(error, "alignment needs distances and angles; geometry.vectors and geometry.matrices "
                             "already give the pose of every projection");
    struct geometry_config fallback;
    struct align_request request = request_of(job, &fallback);
    request.finds_offset = request.finds_tilt = request.finds_direction = true;
    return orbit_axis_choose_locator(&request, error) &&
           align_scan(&request, job->resources.pool, job->observer, alignment, error);
}

bool autos_resolve_alignment(struct job *job, struct error *error)
{
    struct geometry_config *geometry = &job->config.geometry, fallback;
    if (geometry_has_poses(geometry))
        return true;
    struct align_request request = request_of(job, &fallback);
    struct alignment found;
    if (!orbit_axis_choose_locator(&request, error) ||
        !align_choose(&request, job->resources.pool, job->observer, &found, error))
        return false;
    /* A resumed run seeks nothing, and keeps the flags of the first. */
    struct undecided *undecided = &geometry->undecided;
    if (request.finds_row_offset)
        undecided->row_offset = !adopt(job, "row_offset_px", &found.row_offset_px,
                                       geometry->stated.row_offset_px, &geometry->scanner.row_offset_px);
    if (request.finds_offset)
        undecided->axis_offset = !adopt(job, "axis_offset_px", &found.axis_offset_px,
                                        geometry->stated.axis_offset_px, &geometry->scanner.axis_offset_px);
    if (request.finds_tilt)
        undecided->axis_tilt = !adopt(job, "axis_tilt_deg", &found.axis_tilt_deg,
                                      geometry->stated.axis_tilt_deg, &geometry->scanner.axis_tilt_deg);
    if (request.finds_direction)
        undecided->direction = !adopt_direction(job, &found);
    geometry->axis_offset_origin = geometry->axis_tilt_origin = geometry->row_offset_origin = ORIGIN_GIVEN;
    return true;
}
