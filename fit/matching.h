/* Projection matching: how far each measured image lies from its reprojection, by least squares on the
 * image's gradients (Gürsoy et al. 2017; Odstrčil et al. 2019). A side is 0 across the image and 1 down it.
 * Shifts are in the scan's binned pixels. */
#ifndef FDK_FIT_MATCHING_H
#define FDK_FIT_MATCHING_H

#include "fit/coarse.h"

/* Sums for a shift across are made in strips of columns, and for a shift down in strips of rows. A true shift
 * is the same in all strips, while noise and the volume's own errors are not. */
enum { STRIPS = 8 };

/* How the sample's image has moved. */
struct motion {
    double *shifts_px[2]; /* for each side and each view of the scan */
    double tilt_px;       /* to add to the axis tilt, as the distance by which it moves the detector's edge */
};

/* The normal equations of one image's shifts, by side and strip: shift = gradient / hessian. */
struct image_match {
    double gradients[2][STRIPS], hessians[2][STRIPS];
    double squares; /* of the residual */
};

/* The images are moved rather than the detectors, so the reconstruction stays one linear operator, whose
 * weights and field of view do not change with the shifts. */
struct matcher {
    const struct fit_context *context;
    const struct coarse_stack *source;
    const struct pose *scan_poses;
    struct coarse_stack stack; /* some of the source's images, moved back by their shifts and resampled */
    double bin[2];             /* the scan's pixels in one of the stack's */
    struct span frame[2];      /* the columns and the rows that are compared */

    /* The last comparison. */
    float *residual; /* [image][row][column] of the frame */
    struct image_match *matches;
    double squares;

    /* The rest is private. */
    struct pose *poses;
    float *reprojected;
    double sharpening[2];
};

/* Takes up to `most_views` views at even intervals, and up to `most_columns`. `source` has every view, and
 * `scan_poses` are those of the scan's own pixels. Close the matcher whether or not this succeeds. */
bool matcher_open(const struct fit_context *context, const struct coarse_stack *source,
                  const struct pose *scan_poses, int most_views, int most_columns, struct matcher *matcher,
                  struct error *error);
void matcher_close(struct matcher *matcher);

/* Sets the frame to the pixels that every view still has after these shifts. */
void matcher_set_frame(struct matcher *matcher, const struct motion *motion);

static inline size_t matcher_frame_pixels(const struct matcher *matcher)
{
    return (size_t)matcher->frame[0].count * (size_t)matcher->frame[1].count;
}

/* The columns (side 0) or the rows of the frame that make a strip. It is empty if they are too few. */
static inline struct span matcher_strip(const struct matcher *matcher, int side, int strip)
{
    const int count = matcher->frame[side].count;
    return span_between(count * strip / STRIPS, count * (strip + 1) / STRIPS);
}

/* Undoes the motion, reconstructs, reprojects, and compares. */
bool matcher_compare(struct matcher *matcher, const struct motion *motion, struct error *error);

/* The first two are the sides. */
enum image_change { CHANGE_ACROSS, CHANGE_DOWN, CHANGE_TILT, CHANGE_HARDENING };

/* A column of the Jacobian: what a change to the images of the last comparison would add to its residual,
 * once the volume has absorbed what it can. The change is one pixel times `amounts`, which has a value for
 * each view of the scan, or is NULL for all ones. `response` has the residual's size. */
bool matcher_respond(const struct matcher *matcher, enum image_change change, const double *amounts,
                     float *response, struct error *error);

#endif
