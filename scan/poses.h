/* From a config's geometry section to angles and poses. An "auto" counts as its fallback here. */
#ifndef FDK_SCAN_POSES_H
#define FDK_SCAN_POSES_H

#include "geometry/orbit.h"
#include "scan/scan.h"

/* Each gives a new array. `*count` is the number of images; if it is 0, a list or file sets it. */

/* The angles of a rigid scanner, with the direction applied. Refuses angles that seem in another unit. */
bool geometry_angles(const struct geometry_config *geometry, int *count, double **angles_deg,
                     struct error *error);

/* Refuses shifts that are not one for each of `count` images. */
bool geometry_check_shifts(const struct geometry_config *geometry, int count, struct error *error);

/* A pose for every image, for a whole detector of that size. */
bool geometry_poses(const struct geometry_config *geometry, int *count, int columns, int rows,
                    struct pose **poses, struct error *error);

/* A pose for each of the scan's views as they are read: after `every`, `leave_out`, cropping and binning. */
bool geometry_poses_of_scan(const struct geometry_config *geometry, const struct scan *scan,
                            struct pose **poses, struct error *error);

/* Moves each of those detectors against its view's corrections.drift.shifts_px, if the config has them. That
 * undoes the shift without interpolating the image once more. */
bool poses_follow_drift(const struct corrections_config *corrections, const struct scan *scan,
                        struct pose *poses, struct error *error);

/* The same, and then raises and shifts the parts of a stack by corrections.stack.offsets_mm. */
bool poses_follow_corrections(const struct corrections_config *corrections, const struct scan *scan,
                              struct pose *poses, struct error *error);

/* geometry_poses_of_scan(), and their orbit. That is all zeros if they form none, which is left for the
 * problem to refuse. */
bool geometry_orbit_of_scan(const struct geometry_config *geometry, const struct scan *scan,
                            struct pose **poses, struct orbit *orbit, struct error *error);

/* False too if the poses cannot be read, which others will report. */
bool geometry_is_laminography(const struct geometry_config *geometry, const struct scan *scan);

#endif
