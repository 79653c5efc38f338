/* The phantom of a config, at its size and in its place.
 *
 * A built-in phantom is fitted to the field of view, so it would follow a wrongly stated geometry and hide
 * the fault. A simulated scan therefore has a hidden file beside its first view that records the field. */
#ifndef FDK_RUN_SIMULATE_PLACED_PHANTOM_H
#define FDK_RUN_SIMULATE_PLACED_PHANTOM_H

#include "core/observer.h"
#include "scan/window.h"

struct placed_phantom {
    enum phantom_kind kind;
    struct field_of_view field; /* that a built-in phantom fills */
    struct phantom phantom;
};

/* `poses` are those of the whole detector. Free the placed phantom whether or not this succeeds. */
bool placed_phantom_fit(const struct config *config, const struct pose *poses, int count,
                        const struct window *window, struct placed_phantom *placed_phantom,
                        struct error *error);

/* The same for a scan that exists, from its record if it has one. Warns if it must trust the geometry. */
bool placed_phantom_recall(const struct config *config, const char *first_view_path, int count,
                           const struct window *window, const struct observer *observer,
                           struct placed_phantom *placed_phantom, struct error *error);

/* A user's list needs no record, so for one this only removes what an earlier scan left. */
bool placed_phantom_record(const struct placed_phantom *placed_phantom, const char *first_view_path,
                           struct error *error);
void placed_phantom_forget(const char *first_view_path);

void placed_phantom_free(struct placed_phantom *placed_phantom);

#endif
