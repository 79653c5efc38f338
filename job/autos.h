/* Replaces the "auto" keys of a job's geometry with values measured from its projections, and reports them.
 */
#ifndef FDK_JOB_AUTOS_H
#define FDK_JOB_AUTOS_H

#include "job/job.h"

/* For a job that is calibrated. The detector's shifts must be resolved first, since the alignment undoes them
 * as it reads. */
bool autos_resolve_shifts(struct job *job, struct error *error);
bool autos_resolve_alignment(struct job *job, struct error *error);

/* Measures the centre of rotation, the tilt and the direction, even where the config gives them, and changes
 * nothing. */
bool autos_measure_alignment(const struct job *job, struct alignment *alignment, struct error *error);

/* The ending of a note about a measured value: "; the scanner file says ...", or nothing if there is no
 * such file. */
struct short_text autos_beside_number(const struct geometry_config *geometry, double stated);
struct short_text autos_beside_direction(const struct geometry_config *geometry);

#endif
