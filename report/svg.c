#include "report/svg.h"

#include <math.h>

enum { MOST_TICKS = 16 };

void svg_begin(struct html *html, const char *id, double height)
{
    html_markup(html, "<figure");
    if (id) {
        html_markup(html, " id=\"");
        html_text(html, id);
        html_markup(html, "\"");
    }
    html_markup(html, "><svg viewBox=\"0 0 %d %.0f\" role=\"img\">\n", SVG_WIDTH, height);
}

void svg_end(struct html *html, const char *caption)
{
    html_markup(html, "</svg><figcaption>");
    html_text(html, caption ? caption : "");
    html_markup(html, "</figcaption></figure>\n");
}

static void write_tick(struct html *html, char axis, double x, double y, double value)
{
    html_markup(html, "<text class=\"tick-%c\" x=\"%.2f\" y=\"%.2f\">%g</text>\n", axis, x, y, value);
}

void svg_text(struct html *html, double x, double y, const char *anchor, const char *text)
{
    html_markup(html, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    html_text(html, text ? text : "");
    html_markup(html, "</text>\n");
}

double svg_round_length(double limit)
{
    const double power = pow(10, floor(log10(limit))), ratio = limit / power;
    return power * (ratio >= 5 ? 5 : ratio >= 2 ? 2 : 1);
}

/* Finds round tick values between `from` and `to`, at least `spacing` apart on an axis of that `length`. */
static int find_ticks(double from, double to, double length, double spacing, double least_step, double *ticks)
{
    const double low = fmin(from, to), high = fmax(from, to);
    const double step = fmax(svg_round_length(2.5 * (high - low) * spacing / length), least_step);
    int count = 0;
    /* Adding zero turns a negative zero into a plain one. */
    for (; count < MOST_TICKS && (ceil(low / step) + count) * step <= high; count++)
        ticks[count] = (ceil(low / step) + count) * step + 0.0;
    return count;
}

void svg_axes(struct html *html, const struct frame *frame, const char *x_label, const char *y_label,
              enum axes_style style)
{
    const double bottom = SVG_TOP + frame->height;
    double ticks[MOST_TICKS];
    int count = find_ticks(frame->left, frame->right, frame->width, 44, 0, ticks);
    for (int i = 0; i < count; i++) {
        const double x = frame_x(frame, ticks[i]);
        if (style != AXES_PLAIN)
            html_markup(html, "<path class=\"grid\" d=\"M%.1f %dV%.1f\"/>", x, SVG_TOP, bottom);
        html_markup(html, "<path class=\"rule\" d=\"M%.1f %.1fv4\"/>", x, bottom);
        write_tick(html, 'x', x, bottom + 16, ticks[i]);
    }
    count = find_ticks(frame->bottom, frame->top, frame->height, 28, style == AXES_GRID_DECADES, ticks);
    for (int i = 0; i < count; i++) {
        const double y = frame_y(frame, ticks[i]);
        if (style != AXES_PLAIN)
            html_markup(html, "<path class=\"grid\" d=\"M%d %.1fh%.1f\"/>", SVG_LEFT, y, frame->width);
        html_markup(html, "<path class=\"rule\" d=\"M%d %.1fh-4\"/>", SVG_LEFT, y);
        write_tick(html, 'y', SVG_LEFT - 6, y + 4, style == AXES_GRID_DECADES ? pow(10, ticks[i]) : ticks[i]);
    }
    html_markup(html, "<path class=\"rule\" d=\"M%.1f %dV%.1fH%.1f\"/>", SVG_LEFT - 0.5, SVG_TOP,
                bottom + 0.5, SVG_LEFT + frame->width);
    svg_text(html, SVG_LEFT + frame->width / 2, bottom + 31, "middle", x_label);
    html_markup(html, "<g transform=\"rotate(-90)\">");
    svg_text(html, -fmax(SVG_TOP + frame->height / 2, 24), 11, "middle", y_label);
    html_markup(html, "</g>\n");
}
