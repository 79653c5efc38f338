/* A simulated scan that lasts only as long as its validation. */
#ifndef FDK_RUN_VALIDATE_SCRATCH_H
#define FDK_RUN_VALIDATE_SCRATCH_H

#include "config/config.h"
#include "core/observer.h"

struct scratch {
    char *folder;
    struct config config; /* a shallow copy of the user's that names the images in the folder */
};

/* It is, if none of the views that the config names is there. */
bool scratch_is_needed(const struct config *config, bool *is_needed, struct error *error);

/* Checks the output first. Remove the scratch whether or not this succeeds. */
bool scratch_simulate(const struct config *config, const struct observer *observer, struct scratch *scratch,
                      struct error *error);
void scratch_remove(struct scratch *scratch, const struct observer *observer);

#endif
