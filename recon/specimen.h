/* The phantom of a config, at its size and in its place.
 *
 * A built-in phantom is fitted to the field of view, so it would follow a wrongly stated geometry and hide
 * the fault. A simulated scan therefore has a hidden file beside its first view that records the field. */
#ifndef FDK_RECON_SPECIMEN_H
#define FDK_RECON_SPECIMEN_H

#include "core/observer.h"
#include "recon/window.h"

struct specimen {
    enum phantom_kind kind;
    struct field_of_view field; /* that a built-in phantom fills */
    struct phantom phantom;
};

/* `poses` are those of the whole detector. Free the specimen whether or not this succeeds. */
bool specimen_fit(const struct config *config, const struct pose *poses, int count,
                  const struct window *window, struct specimen *specimen, struct error *error);

/* The same for a scan that exists, from its record if it has one. Warns if it must trust the geometry. */
bool specimen_recall(const struct config *config, const char *first_view_path, int count,
                     const struct window *window, const struct observer *observer, struct specimen *specimen,
                     struct error *error);

/* A user's list needs no record, so for one this only removes what an earlier scan left. */
bool specimen_record(const struct specimen *specimen, const char *first_view_path, struct error *error);
void specimen_forget(const char *first_view_path);

void specimen_free(struct specimen *specimen);

#endif
