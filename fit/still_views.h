/* Finds views that stay the same although their angles change: a frozen detector, a stage that stuck or never
 * turned, and a last view that repeats the first. */
#ifndef FDK_FIT_STILL_VIEWS_H
#define FDK_FIT_STILL_VIEWS_H

#include "fit/series.h"

/* These two mark all but the first view of each run as frozen, and drop them from the series. They set
 * fit->stall if the stage then went on from where it had stood. */

/* Runs that repeat one image, noise and all. */
void still_views_find_copies(struct view_series *series, struct fit *fit);

/* Runs that differ only by their noise, in a series that moves elsewhere. */
bool still_views_find_stops(struct view_series *series, struct fit *fit, struct error *error);

/* Whether nothing moves in the series, but perhaps in its first few views. */
bool still_views_fill_series(const struct view_series *series);

/* Whether the last view is the first one again. */
bool still_views_close_turn(const struct view_series *series);

#endif
