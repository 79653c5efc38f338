/* Bundle adjustment: fits a rigid scanner and the position of every ball to the balls' shadows, and estimates
 * the uncertainty of the result. */
#ifndef FDK_ALIGN_BALLS_BUNDLE_H
#define FDK_ALIGN_BALLS_BUNDLE_H

#include "align/balls/shadows.h"
#include "core/error.h"
#include "geometry/pose.h"

enum { MOST_BALLS = MOST_SHADOWS, NO_BALL = -1 };

/* A shadow in the whole, unbinned image, with x and y counted from its middle. */
struct observation {
    struct shadow shadow;
    int view, ball;
    int track; /* the chain of shadows in neighbouring views that it is part of, or NO_BALL */
};

/* The unknowns that all balls share. */
enum shared_unknown {
    SHARED_DISTANCE, /* the starting distance to the detector over the true one, in which perspective is
                        linear */
    SHARED_AXIS_OFFSET,
    SHARED_ROW_OFFSET,
    SHARED_TILT,
    SHARED_YAW,
    SHARED_PITCH,
    SCANNER_UNKNOWNS,
    SHARED_STRETCH = SCANNER_UNKNOWNS, /* of all shadows alike, as by an oblong focal spot */
    SHARED_SHAPE_GAIN,                 /* blur makes a shadow rounder than it is */
    SHARED_UNKNOWNS
};

/* The unknowns of one ball: its centre, and what its mount or its own form adds to the shape of its shadow.
 */
enum { BALL_X, BALL_Y, BALL_Z, BALL_STRETCH, BALL_SHEAR, BALL_UNKNOWNS };

struct bundle_unknowns {
    double shared[SHARED_UNKNOWNS], balls[MOST_BALLS][BALL_UNKNOWNS];
};

struct bundle_view {
    double angle_rad; /* as given; it rises with the index, by less than a turn in all */
    double cosine, sine;
    int first, end; /* its observations */
};

/* A copy is an independent fit to the same observations. */
struct bundle {
    struct scanner start;
    int bin;                           /* of the images that the shadows were found in */
    double image_min[2], image_max[2]; /* their outermost pixels, as x and y */
    struct bundle_view *views;
    struct observation *observations;
    int view_count, observation_count, ball_count;

    int sense; /* 1, or -1 if the angles are reversed */
    struct bundle_unknowns unknowns;
    bool is_held[SCANNER_UNKNOWNS]; /* at its starting value */
    bool uses_shapes;
    double stretch_spread; /* the standard deviation of BALL_STRETCH among the balls */

    /* From the last fit */
    double typical_errors[MEASURES]; /* the median of the shadows' own */
    double error_scales[MEASURES];   /* from those errors to the scatter of the residuals */
    double scatter_px;               /* of the centres about the fit, along each direction; robust */
};

/* Sets the scanner's unknowns to their starting values. */
void bundle_restart(struct bundle *bundle, int sense);
void bundle_hold(struct bundle *bundle, enum shared_unknown unknown);

/* Shadows cannot show the scale, so this keeps the starting magnification. */
struct scanner bundle_scanner(const struct bundle *bundle);

/* The scanner at angle 0, in the form that projects quickly. */
struct camera {
    struct vector source, across, down, normal; /* the last three are unit vectors */
    double focal_length, foot[2]; /* the perpendicular from the source to the detector, in pixel widths */
    double stretch, shape_gain;
    int sense;
};

struct camera bundle_camera(const struct bundle *bundle);

/* The shadow that a ball casts. Returns the pixel widths for each mm at the ball. */
double camera_project(const struct camera *camera, const struct bundle_view *view, const double *ball,
                      double edge_radius, double values[MEASURES]);

/* Puts a ball where the rays to its shadows pass closest. */
void bundle_triangulate(struct bundle *bundle, int ball);

/* Levenberg-Marquardt with a robust loss, from the present unknowns. It fails only if memory is out. */
bool bundle_fit(struct bundle *bundle, int most_steps, struct error *error);

/* For a finished fit: the standard deviation of each of `count` quantities, given their gradients by the
 * unknowns. It is infinite if the equations are singular. */
bool bundle_uncertainties(struct bundle *bundle, const struct bundle_unknowns *gradients, int count,
                          double *deviations, struct error *error);

#endif
