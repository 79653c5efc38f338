/* The config's phantom, scaled and positioned for a scan.
 *
 * A built-in phantom is scaled to the field of view. If validation scaled it again from a wrongly stated
 * geometry, the phantom would follow the error and hide it. So a simulated scan records its field of view in
 * a hidden file next to its first projection. */
#ifndef FDK_RUN_SIMULATE_PLACED_PHANTOM_H
#define FDK_RUN_SIMULATE_PLACED_PHANTOM_H

#include "core/observer.h"
#include "scan/transform.h"

struct placed_phantom {
    enum phantom_kind kind;
    struct field_of_view field; /* that a built-in phantom fills */
    struct phantom phantom;
};

/* Places the phantom for a new scan. `poses` are those of the uncropped detector. The caller frees the result
 * whether or not this succeeds. */
bool placed_phantom_fit(const struct config *config, const struct pose *poses, int count,
                        const struct image_transform *transform, struct placed_phantom *placed,
                        struct error *error);

/* The same for an existing scan, from its recorded field of view if it has one. Otherwise this warns, and
 * assumes that the geometry is right. */
bool placed_phantom_load(const struct config *config, const char *first_view_path, int count,
                         const struct image_transform *transform, const struct observer *observer,
                         struct placed_phantom *placed, struct error *error);

/* Writes the record, or removes it. A user's list of shapes needs none, so for one, saving only removes the
 * record of an earlier scan. */
bool placed_phantom_save_record(const struct placed_phantom *placed, const char *first_view_path,
                                struct error *error);
void placed_phantom_remove_record(const char *first_view_path);

void placed_phantom_free(struct placed_phantom *placed);

#endif
