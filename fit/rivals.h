/* Searches for the geometry under which a sinogram's opposite rays agree best, and tests whether one geometry
 * is clearly better than another. */
#ifndef FDK_FIT_RIVALS_H
#define FDK_FIT_RIVALS_H

#include "fit/opposite.h"

/* A geometry, with the agreement that it gives. */
struct rival {
    const struct sinogram *sinogram;
    struct smoothing smoothing;
    struct geometry_change change;
    struct agreement agreement;
};

/* The same sinogram and smoothing under another geometry. */
struct rival rival_changed(const struct rival *rival, struct geometry_change change);

/* The mismatch over the signal: 1 less the correlation of opposite rays. It is 1 if there are no pairs. */
double rival_misfit(const struct rival *rival);

/* That correlation as Fisher's z: atanh(r) sqrt(count). Neighbouring pairs overlap, so unrelated rays give it
 * a standard deviation of about 2. */
double rival_evidence(const struct rival *rival);

/* The one with more evidence; `first` if they are equal. */
struct rival rival_better(struct rival first, struct rival second);

/* The best with the axis moved by under two columns, as an alignment may have left it; with the axis
 * anywhere; and with any range from half a turn to over two turns, in either direction. */
struct rival rival_centred(const struct rival *start);
struct rival rival_with_any_axis(const struct rival *start);
struct rival rival_with_any_range(const struct rival *start, double middle_shift_px);

/* Whether opposite rays agree well, and better than under any of the likeliest changes to the geometry. If
 * so, no search is needed. */
bool rival_confirm(struct pool *pool, const struct sinogram *sinogram, bool *is_confirmed,
                   struct error *error);

/* Whether opposite rays differ by clearly more than their noise. */
bool rival_is_contradicted(const struct rival *rival);

/* Whether they correlate well, in very many pairs. */
bool rival_is_certain(const struct rival *rival);

/* Whether there is room for another geometry to beat this one. If not, the searches can be saved. */
bool rival_is_beatable(const struct rival *rival);

/* Whether `found` explains the opposite rays, and `stated` clearly does not. */
bool rival_beats(const struct rival *found, const struct rival *stated);

/* Whether `found` explains many opposite rays, whereas `stated` pairs too few to be contradicted, as half a
 * turn does. */
bool rival_outweighs(const struct rival *found, const struct rival *stated);

/* The same as rival_beats() for two geometries that pair nearly the same rays, as the two directions do.
 * Their noise and their errors of interpolation are alike, so a smaller gain is clear. A `strictness` under 1
 * makes it a screen. */
bool rival_beats_twin(const struct rival *found, const struct rival *stated, double strictness);

/* Whether the sample changes clearly as it turns, and opposite rays have little of that in common. */
bool rival_is_refuted(const struct rival *rival);

/* Whether opposite rays correlate well, noise and all. */
bool rival_agrees(const struct rival *rival);

/* Whether the mismatch is little more than the noise. */
bool rival_is_close(const struct rival *rival);

/* Whether opposite rays correlate beyond doubt. */
bool rival_has_support(const struct rival *rival);

/* Whether the mismatch is more than a sample that creeps by a few pixels would cause. */
bool rival_is_far_off(const struct rival *rival);

#endif
