/* Estimates the shape of the flat field from the air in the projections, for a scan without flat images. */
#ifndef FDK_CORRECT_SHADING_H
#define FDK_CORRECT_SHADING_H

#include "correct/survey.h"

/* If the air slopes across the detector, as under the heel effect, this takes the slope out of the gains and
 * sets findings.shading. The gain in the middle of the detector stays. */
bool shading_remove(const struct workbench *bench, const struct geometry_config *geometry,
                    const struct survey *survey, struct calibration *calibration, struct error *error);

#endif
