/* Settles the geometry's "auto" keys in a job's config, and tells what was found. */
#ifndef FDK_JOB_AUTOS_H
#define FDK_JOB_AUTOS_H

#include "job/job.h"

/* For a job that is calibrated. The shifts come first, since the alignment undoes them. */
bool autos_resolve_shifts(struct job *job, struct error *error);
bool autos_resolve_alignment(struct job *job, struct error *error);

/* Measures all of the alignment, whatever the config says, and changes nothing. */
bool autos_measure_alignment(const struct job *job, struct alignment *alignment, struct error *error);

/* What to say after a finding: "; the scanner's file says ...", or nothing if there is no such file. */
struct short_text autos_beside_number(const struct geometry_config *geometry, double stated);
struct short_text autos_beside_direction(const struct geometry_config *geometry);

#endif
