/* Geometric alignment from the projections alone: the offset of the rotation axis (centre of rotation), its
 * tilt in the detector plane, the direction of rotation, and the row offset.
 *
 * The method is conjugate-ray consistency. A ray and its conjugate, which runs along the same line the other
 * way about half a turn later, measure the same line integral. Which pixels are conjugate depends on the
 * axis, so the true axis is the one that minimises their differences.
 *
 *   stack/      reads a binned, smoothed copy of the projections on evenly spaced angles
 *   conjugate/  compares conjugate rays for a trial axis
 *   fit/        cross-correlation search, Gauss-Newton fit, direction test, row offset
 *   locate.c    runs these from coarse to fine, and rejects ambiguous results
 *   align.c     decides whether a result replaces the config's value */
#ifndef FDK_ALIGN_ALIGN_H
#define FDK_ALIGN_ALIGN_H

#include "align/request.h"

/* In the config's conventions: pixels of the image before cropping and binning, and the direction relative to
 * the angles as the config lists them. */
struct alignment {
    struct estimate axis_offset_px, axis_tilt_deg;
    struct estimate row_offset_px; /* searched for only by align_choose() */
    enum direction direction;      /* never DIRECTION_AUTO */
    bool is_direction_confident;
    const char *rejection; /* why the best axis was rejected, or NULL */
};

/* Measures the alignment, for the `align` command. Each value is the measured one if that is confident, and
 * else the config's. The result does not depend on the number of threads or on the memory limit. */
bool align_scan(const struct align_request *request, struct pool *pool, const struct observer *observer,
                struct alignment *alignment, struct error *error);

/* Chooses the alignment for a reconstruction. Each value stays exactly the config's unless the measurement
 * differs from it significantly, which even one that is not confident can do. If the offset or the tilt is
 * kept, the other is the best fit with that one fixed. */
bool align_choose(const struct align_request *request, struct pool *pool, const struct observer *observer,
                  struct alignment *alignment, struct error *error);

#endif
