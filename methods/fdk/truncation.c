#include "methods/fdk/truncation.h"

/* The filter's time and memory grow with the extension. */
enum { MOST_FIELDS_IN_DIAMETER = 16 };

/* Of the fan angle. A flat detector would need ever more columns towards a right angle. */
static const double MOST_EXTENDED_SINE = 0.9;

static bool check_diameter(double diameter_mm, const struct orbit *orbit, struct error *error)
{
    if (diameter_mm >= 2 * orbit->radius_mm)
        return REFUSE(
            error, "corrections.truncation.diameter_mm is %g, but the source is only %.4g mm from the axis",
            diameter_mm, orbit->radius_mm);
    if (diameter_mm > MOST_FIELDS_IN_DIAMETER * 2 * orbit->field.radius_mm)
        return REFUSE(
            error,
            "corrections.truncation.diameter_mm is %g, and can be at most %d times the field of view, "
            "which is %.4g mm across",
            diameter_mm, MOST_FIELDS_IN_DIAMETER, 2 * orbit->field.radius_mm);
    return true;
}

/* The width that the detector would have if it were centred, or as far as a sample of known size can reach.
 */
static int extension_columns(const struct row_parameters *row, const struct orbit *orbit)
{
    const double wide = tan(orbit->wide_fan_rad), narrow = tan(orbit->narrow_fan_rad);
    const bool is_centred = row->redundancy == REDUNDANCY_OFFSET;
    const double far_sine =
        is_centred ? row->sample_radius : 2 * row->sample_radius - sin(orbit->narrow_fan_rad);
    const double beyond = tan(asin(fmin(far_sine, MOST_EXTENDED_SINE))) - (is_centred ? wide : narrow);
    return (int)ceil(fmax(2 * wide, beyond) / (wide + narrow) * row->columns - 0.5);
}

static void warn_of_truncation(const struct truncation *truncation, const bool is_truncated[2],
                               const struct observer *observer)
{
    const bool is_both = is_truncated[0] && is_truncated[1];
    observer_note(
        observer, NOTE_WARNING, "the projections are truncated: the sample reaches past the %s. %s%s",
        is_both           ? "first and the last column"
        : is_truncated[0] ? "first column"
                          : "last column",
        !truncation->extends_rows ? "With corrections.truncation off, expect a bright rim"
        : truncation->diameter_mm > 0
            ? "Rows are extended as for a cylinder of the given diameter, so values are approximate"
            : "Rows are extended by their slope at the edge, so values are approximate; if the sample is "
              "much "
              "wider than the field of view, give corrections.truncation.diameter_mm",
        is_both && truncation->diameter_mm == 0 ? ". If the sample does fit, check projections.values and "
                                                  "projections.flats, and crop off any collimator"
                                                : "");
}

bool truncation_plan(const struct truncation *truncation, const struct orbit *orbit,
                     const bool is_truncated[2], const struct observer *observer, struct row_parameters *row,
                     struct error *error)
{
    if (!is_truncated[0] && !is_truncated[1])
        return true;
    if (!check_diameter(truncation->diameter_mm, orbit, error))
        return false;
    warn_of_truncation(truncation, is_truncated, observer);
    row->sample_radius = (float)(truncation->diameter_mm / 2 / orbit->radius_mm);
    for (int side = 0; side < 2 && truncation->extends_rows; side++)
        row->extension_columns[side] = is_truncated[side] ? extension_columns(row, orbit) : 0;
    return true;
}
