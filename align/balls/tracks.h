/* Decides which shadow belongs to which ball: first without a geometry, by following shadows from view to
 * view, and then with one, by projecting the balls. */
#ifndef FDK_ALIGN_BALLS_TRACKS_H
#define FDK_ALIGN_BALLS_TRACKS_H

#include "align/balls/bundle.h"

/* Sets each observation's track, and returns the number of tracks, or -1 if memory is out. The longest come
 * first, and at most MOST_BALLS are kept. A ball that is hidden for a while leaves several tracks. `width` is
 * the image's, in pixel widths. */
int tracks_link(struct bundle *bundle, double width);

/* Makes a ball of each track that the present geometry extends over enough of the scan, and gives it all its
 * shadows. Later tracks of the same ball find theirs taken. */
void tracks_gather_balls(struct bundle *bundle, int track_count);

/* Any smooth track passes for a ball over a short arc, even that of a speck on the detector. This removes the
 * balls that are missing from too many views. */
void tracks_drop_false_balls(struct bundle *bundle);

/* Takes from the balls those shadows that another ball overlaps. Two that nearly coincide pass for one.
 * Returns how many tracked shadows remain that no ball explains. */
int tracks_drop_overlaps(struct bundle *bundle);

#endif
