/* Translates a config and a calibrated scan into the engine's problem. */
#ifndef FDK_JOB_PROBLEM_H
#define FDK_JOB_PROBLEM_H

#include "correct/calibration.h"
#include "engine/devices.h"
#include "engine/problem.h"

/* Works out the poses, fills in what the config leaves open of the volume, and warns of a doubtful orbit. The
 * devices decide a compute.symmetry that is "auto". The calibration must outlive the problem. Free the
 * problem whether or not this succeeds. */
bool problem_from_config(const struct config *config, const struct scan *scan,
                         const struct calibration *calibration, const struct device_set *devices,
                         const struct observer *observer, struct problem *problem, struct error *error);

#endif
