/* Line plots and histograms, drawn into a page. Any text may be NULL. */
#ifndef FDK_REPORT_PLOT_H
#define FDK_REPORT_PLOT_H

#include "report/html.h"

/* A point that is not finite breaks the line. Long series are decimated, keeping their minima and maxima. */
struct plot_series {
    const char *name;    /* for the legend */
    const double *x, *y; /* without x, the points are numbered from 0 */
    int count;
    enum { SERIES_LINE, SERIES_DASHED, SERIES_DOTS } style;
};

struct plot {
    const char *id, *caption, *x_label, *y_label;
    const struct plot_series *series;
    int series_count;
    double y_range[2]; /* the y axis covers at least this, unless both are 0 */
};

void html_plot(struct html *html, const struct plot *plot);

/* Counts are drawn on a logarithmic scale, since air would dwarf everything else. */
struct histogram {
    const char *id, *caption, *x_label, *y_label;
    const double *counts;
    int bin_count;
    double range[2];  /* from the first bin's start to the last one's end */
    double shaded[2]; /* a range to highlight; may be empty */
};

void html_histogram(struct html *html, const struct histogram *histogram);

#endif
