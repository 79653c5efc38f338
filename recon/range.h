/* Settles output.range where it is "auto". */
#ifndef FDK_RECON_RANGE_H
#define FDK_RECON_RANGE_H

#include "recon/job.h"

/* For a prepared job, before it runs. Where an integer type needs a range, this reconstructs a coarse volume,
 * which depends neither on the split nor on the memory. */
bool job_resolve_range(struct job *job, struct error *error);

#endif
