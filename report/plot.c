#include "report/plot.h"

#include "core/size.h"
#include "report/svg.h"

#include <math.h>
#include <string.h>

enum { PLOT_HEIGHT = 220, MOST_RUNS = 2 * SVG_INNER_WIDTH, LEGEND_LINE_HEIGHT = 16 };

/* Colours that colour-blind readers can also tell apart. */
static const char *const COLOURS[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"};

static double x_at(const struct plot_series *series, int index)
{
    return series->x ? series->x[index] : index;
}

static bool is_point(const struct plot_series *series, int index)
{
    return isfinite(x_at(series, index)) && isfinite(series->y[index]);
}

/* Adds a margin to each end of an axis range. An empty or single-valued range gets a non-zero width. */
static void widen(double *low, double *high, double share)
{
    if (!(*low <= *high))
        *low = *high = 0;
    const double size = fmax(fabs(*low), fabs(*high));
    const double margin = *high - *low > 1e-5 * size ? share * (*high - *low) : size > 0 ? 0.01 * size : 1;
    *low -= margin;
    *high += margin;
}

static struct frame frame_of_plot(const struct plot *plot)
{
    struct frame frame = {SVG_INNER_WIDTH, PLOT_HEIGHT, INFINITY, -INFINITY, INFINITY, -INFINITY};
    if (plot->y_range[0] < plot->y_range[1]) {
        frame.bottom = plot->y_range[0];
        frame.top = plot->y_range[1];
    }
    for (const struct plot_series *series = plot->series; series < plot->series + plot->series_count;
         series++)
        for (int i = 0; i < series->count; i++)
            if (is_point(series, i)) {
                frame.left = fmin(frame.left, x_at(series, i));
                frame.right = fmax(frame.right, x_at(series, i));
                frame.bottom = fmin(frame.bottom, series->y[i]);
                frame.top = fmax(frame.top, series->y[i]);
            }
    widen(&frame.left, &frame.right, 0.01);
    widen(&frame.bottom, &frame.top, 0.05);
    return frame;
}

static void begin_stroke(struct html *html, const struct plot_series *series, int number)
{
    html_markup(html, "<path class=\"series\" fill=\"none\" stroke=\"%s\" stroke-linejoin=\"round\" %s d=\"",
                COLOURS[number % COUNT_OF(COLOURS)],
                series->style == SERIES_DOTS     ? "stroke-width=\"6\" stroke-linecap=\"round\""
                : series->style == SERIES_DASHED ? "stroke-width=\"1.5\" stroke-dasharray=\"5 3\""
                                                 : "stroke-width=\"1.5\"");
}

/* Min-max decimation: of each run of neighbouring points, only the lowest and the highest are drawn. */
static void draw_series(struct html *html, const struct frame *frame, const struct plot_series *series)
{
    const int run = divide_up(series->count, MOST_RUNS);
    bool is_joined = false;
    for (int first = 0; first < series->count; first += run) {
        int lowest = -1, highest = -1;
        for (int i = first; i < int_min(first + run, series->count); i++) {
            if (is_point(series, i) && (lowest < 0 || series->y[i] < series->y[lowest]))
                lowest = i;
            if (is_point(series, i) && (highest < 0 || series->y[i] > series->y[highest]))
                highest = i;
        }
        const int points[] = {int_min(lowest, highest), int_max(lowest, highest)};
        is_joined &= lowest >= 0;
        for (int i = 0; lowest >= 0 && i < 1 + (lowest != highest); i++) {
            html_markup(html, "%c%.1f %.1f%s", is_joined ? 'L' : 'M', frame_x(frame, x_at(series, points[i])),
                        frame_y(frame, series->y[points[i]]), series->style == SERIES_DOTS ? "h0" : "");
            is_joined = series->style != SERIES_DOTS;
        }
    }
}

/* Returns the legend's height. If `html` is NULL, nothing is drawn. */
static int draw_legend(struct html *html, const struct plot *plot, int top)
{
    int x = SVG_WIDTH, height = 0;
    for (int i = 0; i < plot->series_count; i++) {
        const struct plot_series *series = &plot->series[i];
        if (!series->name)
            continue;
        const int width = 36 + 7 * (int)strlen(series->name);
        if (x + width > SVG_WIDTH) {
            x = SVG_LEFT;
            height += LEGEND_LINE_HEIGHT;
        }
        if (html) {
            begin_stroke(html, series, i);
            html_markup(html, "M%d %dh%d\"/>", x + 18, top + height - 8,
                        series->style == SERIES_DOTS ? 0 : -18);
            svg_text(html, x + 24, top + height - 4, "start", series->name);
        }
        x += width;
    }
    return height;
}

void html_plot(struct html *html, const struct plot *plot)
{
    const struct frame frame = frame_of_plot(plot);
    const int legend_top = SVG_TOP + PLOT_HEIGHT + SVG_AXIS_HEIGHT;
    svg_begin(html, plot->id, legend_top + draw_legend(NULL, plot, 0));
    svg_axes(html, &frame, plot->x_label, plot->y_label, AXES_GRID);
    for (int i = 0; i < plot->series_count; i++) {
        begin_stroke(html, &plot->series[i], i);
        draw_series(html, &frame, &plot->series[i]);
        html_markup(html, "\"/>\n");
    }
    draw_legend(html, plot, legend_top);
    svg_end(html, plot->caption);
}

void html_histogram(struct html *html, const struct histogram *histogram)
{
    double greatest = 10;
    for (int i = 0; i < histogram->bin_count; i++)
        greatest = fmax(greatest, histogram->counts[i]);
    /* The logarithmic axis starts below a count of 1, so that a bin with a single voxel is visible. */
    struct frame frame = {SVG_INNER_WIDTH,     PLOT_HEIGHT, histogram->range[0],
                          histogram->range[1], -0.3,        log10(greatest) + 0.1};
    widen(&frame.left, &frame.right, 0.01);
    svg_begin(html, histogram->id, SVG_TOP + PLOT_HEIGHT + SVG_AXIS_HEIGHT);
    const double from = frame_x(&frame, fmax(histogram->shaded[0], frame.left)),
                 to = frame_x(&frame, fmin(histogram->shaded[1], frame.right));
    if (from < to)
        html_markup(html, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"#fff1c9\"/>\n", from,
                    SVG_TOP, to - from, PLOT_HEIGHT);
    svg_axes(html, &frame, histogram->x_label, histogram->y_label, AXES_GRID_DECADES);
    const double bin_width = (histogram->range[1] - histogram->range[0]) / histogram->bin_count;
    html_markup(html, "<path class=\"bins\" fill=\"%s\" d=\"M%.1f %d", COLOURS[0],
                frame_x(&frame, histogram->range[0]), SVG_TOP + PLOT_HEIGHT);
    for (int i = 0; i < histogram->bin_count; i++)
        html_markup(html, "V%.1fH%.1f", frame_y(&frame, fmax(log10(histogram->counts[i]), frame.bottom)),
                    frame_x(&frame, histogram->range[0] + (i + 1) * bin_width));
    html_markup(html, "V%dZ\"/>\n", SVG_TOP + PLOT_HEIGHT);
    svg_end(html, histogram->caption);
}
