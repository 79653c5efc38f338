#include "recon/autos.h"

#include "recon/geometry.h"
#include "recon/shifts.h"

/* A calibrated scanner's own offset stands if the one found lies this near. */
static const double CALIBRATION_HOLDS_PX = 0.25;

bool autos_resolve_shifts(struct job *job, struct error *error)
{
    struct geometry_config *geometry = &job->config.geometry;
    double factor = NAN;
    if (!geometry_check_shifts(geometry, job->scan.projections.list.count, error))
        return false;
    if (geometry->shift_origin != ORIGIN_AUTO)
        return true;
    if (!shifts_find_factor(geometry, &job->scan, &job->calibration, &factor, error))
        return false;
    geometry->undecided.shift_factor = isnan(factor);
    if (isnan(factor)) {
        observer_note(job->observer, NOTE_WARNING,
                      "the projections do not tell geometry.shift_factor; using %g", geometry->shift_factor);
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
    return geometry->has_stated ? text_short("; the scanner's file says %s", value) : (struct short_text){""};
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

/* Rounded, so that the figure that is printed reproduces the volume. */
static double adopt(const struct job *job, const char *key, const struct estimate *estimate, double stated,
                    double holds_within)
{
    const struct geometry_config *geometry = &job->config.geometry;
    const double value = in_thousandths(estimate->value);
    const bool has_stated = geometry->has_stated && !isnan(stated);
    if (!estimate->is_confident) {
        observer_note(job->observer, NOTE_WARNING, "the projections do not tell geometry.%s; using %g%s", key,
                      value, has_stated ? ", as the scanner's file says" : "");
        return value;
    }
    const bool keeps_stated =
        has_stated && geometry->stated.is_calibrated && fabs(value - stated) < holds_within;
    observer_note(job->observer, NOTE_NOTICE, "found geometry.%s = %g (+- %.2g)%s%s", key, value,
                  estimate->uncertainty, autos_beside_number(geometry, stated).text,
                  keeps_stated ? ", which is kept" : "");
    return keeps_stated ? stated : value;
}

static enum direction adopt_direction(const struct job *job, const struct alignment *found)
{
    const struct geometry_config *geometry = &job->config.geometry;
    const bool has_stated = geometry->has_stated && geometry->stated.direction != DIRECTION_AUTO;
    if (found->is_direction_confident)
        observer_note(job->observer, NOTE_NOTICE, "found geometry.direction = \"%s\"%s",
                      direction_word(found->direction), autos_beside_direction(geometry).text);
    else
        observer_note(job->observer, NOTE_WARNING,
                      "the projections do not tell geometry.direction; using \"%s\"%s",
                      direction_word(found->direction), has_stated ? ", as the scanner's file says" : "");
    return found->direction;
}

static void advise_on_offset(const struct job *job, const struct alignment *found)
{
    if (!found->axis_offset_px.is_confident && !found->objection)
        observer_note(job->observer, NOTE_NOTICE,
                      "no axis stands out; unless the sample has no edges, check geometry.angles_deg and "
                      "projections.rotate_deg");
}

bool autos_resolve_alignment(struct job *job, struct error *error)
{
    struct geometry_config *geometry = &job->config.geometry;
    if (geometry_has_poses(geometry))
        return true;
    const bool finds_offset = geometry->axis_offset_origin == ORIGIN_AUTO,
               finds_tilt = geometry->axis_tilt_origin == ORIGIN_AUTO;
    const bool finds_direction = geometry->direction == DIRECTION_AUTO;
    struct alignment found;
    if ((finds_offset || finds_tilt || finds_direction) && !job_align(job, false, &found, error))
        return false;
    if (finds_offset) {
        geometry->scanner.axis_offset_px = adopt(job, "axis_offset_px", &found.axis_offset_px,
                                                 geometry->stated.axis_offset_px, CALIBRATION_HOLDS_PX);
        advise_on_offset(job, &found);
    }
    if (finds_tilt)
        geometry->scanner.axis_tilt_deg =
            adopt(job, "axis_tilt_deg", &found.axis_tilt_deg, geometry->stated.axis_tilt_deg, 0);
    if (finds_direction)
        geometry->direction = adopt_direction(job, &found);
    /* A resumed run seeks nothing, and keeps the flags of the first. */
    geometry->undecided.axis_offset |= finds_offset && !found.axis_offset_px.is_confident;
    geometry->undecided.axis_tilt |= finds_tilt && !found.axis_tilt_deg.is_confident;
    geometry->undecided.direction |= finds_direction && !found.is_direction_confident;
    geometry->axis_offset_origin = geometry->axis_tilt_origin = ORIGIN_GIVEN;
    return true;
}
