/* Draws an image into an HTML page, in true proportions, with labelled axes, a scale bar and a colour bar. */
#ifndef FDK_REPORT_FIGURE_H
#define FDK_REPORT_FIGURE_H

#include "core/grid.h"
#include "core/pool.h"
#include "report/html.h"

enum shading {
    SHADING_GREY,
    SHADING_DIVERGING, /* blue, white, red: for differences, with a window symmetric about 0 */
};

struct figure_axis {
    const char *label;  /* "x (mm)" */
    double first, last; /* at the outer edges of the first and the last pixel */
    double unit_mm;     /* the length of one axis unit; 0 means 1 mm */
};

/* The figure axis, in mm, for a range of voxels along x, y or z. */
struct figure_axis figure_axis_of(const struct grid *grid, int axis, struct span voxels);

/* A line or a box over the image, in the axes' units. It is clipped at the image's edges. */
struct figure_mark {
    enum { FIGURE_LINE, FIGURE_BOX } kind;
    double from[2], to[2];
};

/* Any text may be NULL. */
struct figure {
    const char *id, *caption;
    const float *values; /* row by row; all are embedded, so keep to about 512 x 512 */
    int columns, rows;
    struct figure_axis across, along; /* horizontal; vertical */

    bool is_top_down; /* the first row is drawn at the top; otherwise at the bottom */
    enum shading shading;
    double window[2]; /* the values at the ends of the colour scale; NaN is drawn as the lower */
    const char *unit;

    const struct figure_mark *marks;
    int mark_count;
};

void html_figure(struct html *html, const struct figure *figure);

/* Draws several figures, encoding their PNGs in parallel. */
void html_figures(struct html *html, const struct figure *figures, int count, struct pool *pool);

#endif
