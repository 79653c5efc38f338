/* A temporary simulated scan, which exists only for the duration of a validation. */
#ifndef FDK_RUN_VALIDATE_SCRATCH_H
#define FDK_RUN_VALIDATE_SCRATCH_H

#include "config/config.h"
#include "core/observer.h"

struct scratch {
    char *folder;
    struct config config; /* a shallow copy of the user's config, pointing to the images in the folder */
};

/* A simulation is needed if none of the projections that the config names exists. */
bool scratch_is_needed(const struct config *config, bool *is_needed, struct error *error);

/* Checks the output path, then simulates the scan. Call scratch_remove() whether or not this succeeds. */
bool scratch_simulate(const struct config *config, const struct observer *observer, struct scratch *scratch,
                      struct error *error);
void scratch_remove(struct scratch *scratch, const struct observer *observer);

#endif
