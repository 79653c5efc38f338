/* A source that resamples another one's line integrals onto a virtual detector; see
 * geometry/virtual_detector.h. It runs on the host. */
#ifndef FDK_ENGINE_RESAMPLED_SOURCE_H
#define FDK_ENGINE_RESAMPLED_SOURCE_H

#include "engine/source.h"
#include "kernels/parameters.h"

struct resampled_source {
    struct source source;
    const struct source *real;
    const struct real_detector *detector;
};

/* The source that the kernels read: `real` itself, unless the parameters have a virtual detector. `storage`
 * must stay in place, and holds nothing that needs freeing. */
const struct source *resampled_source_of(const struct parameters *parameters, const struct source *real,
                                         struct resampled_source *storage);

#endif
