/* SVG drawing shared by plots and figures: a captioned drawing, and a frame with labelled axes. */
#ifndef FDK_REPORT_SVG_H
#define FDK_REPORT_SVG_H

#include "report/html.h"

/* In SVG user units, each about one screen pixel. */
enum { SVG_WIDTH = 420, SVG_LEFT = 58, SVG_TOP = 8, SVG_INNER_WIDTH = 350, SVG_AXIS_HEIGHT = 36 };

/* The plot area, whose top left corner is (SVG_LEFT, SVG_TOP), and the data values at its edges. */
struct frame {
    double width, height;
    double left, right, bottom, top;
};

static inline double frame_x(const struct frame *frame, double value)
{
    return SVG_LEFT + frame->width * (value - frame->left) / (frame->right - frame->left);
}

static inline double frame_y(const struct frame *frame, double value)
{
    return SVG_TOP + frame->height * (value - frame->top) / (frame->bottom - frame->top);
}

/* `id` and `caption` may be NULL. */
void svg_begin(struct html *html, const char *id, double height);
void svg_end(struct html *html, const char *caption);

/* `anchor` is "start", "middle" or "end". */
void svg_text(struct html *html, double x, double y, const char *anchor, const char *text);

enum axes_style { AXES_PLAIN, AXES_GRID, AXES_GRID_DECADES /* y is the logarithm of what is shown */ };

void svg_axes(struct html *html, const struct frame *frame, const char *x_label, const char *y_label,
              enum axes_style style);

/* The greatest of 1, 2 and 5 times a power of ten that does not exceed `limit`. */
double svg_round_length(double limit);

#endif
