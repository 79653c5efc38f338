/* Finds the shadows of balls in one projection, and measures the centre and the shape of each. */
#ifndef FDK_ALIGN_BALLS_SHADOWS_H
#define FDK_ALIGN_BALLS_SHADOWS_H

#include <stdbool.h>
#include <stddef.h>

/* The outline of a shadow is (1 + stretch) x^2 + (1 - stretch) y^2 + 2 shear x y = radius^2 about its centre.
 * x runs along the rows and y down the columns, both in pixel widths. */
enum measure { MEASURE_X, MEASURE_Y, MEASURE_STRETCH, MEASURE_SHEAR, MEASURES };

struct shadow {
    double values[MEASURES], errors[MEASURES]; /* an error is one standard deviation */
    double radius;                             /* with the blurred edge */
    double edge_radius; /* the RMS distance from the centre of the slopes that located it */
    bool is_crowded;    /* another nearly touches it, which biases its centre by more than its error says */
};

enum { MOST_SHADOWS = 256 };

/* How many floats the `image` of shadows_find() must have room for. */
size_t shadows_image_floats(int columns, int rows);

/* `image` starts with the line integrals; the rest is scratch memory. `aspect` is a pixel's height over its
 * width. x and y count from the centre of the first pixel. Shadows that overlap each other or the edge of the
 * image are left out. Returns their number, or -1 if memory is out. */
int shadows_find(float *image, int columns, int rows, double aspect, struct shadow shadows[MOST_SHADOWS]);

#endif
