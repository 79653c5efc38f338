/* Sources that turn stored images into projections, where they are negatives (projections.negative_of) or
 * sinograms (projections.order). */
#ifndef FDK_SCAN_ADAPTERS_H
#define FDK_SCAN_ADAPTERS_H

#include "scan/view_store.h"

/* Each adapter holds the source that it wraps, and must stay in place while it is read. */

struct negative_adapter {
    struct source stored;
    double white;
};

/* Makes `source` deliver `white` minus its values. Integers stop at 0. */
void negative_adapter_wrap(struct negative_adapter *adapter, double white, struct source *source);

struct sinogram_adapter {
    struct source sinograms;
    struct view_store *const *store; /* where the store of the sinograms is, once there is one */
};

/* Makes `source` deliver projections: row r of projection p is row p of its image r. Returns the layout of a
 * store for the sinograms. */
struct view_layout sinogram_adapter_wrap(struct sinogram_adapter *adapter, struct view_store *const *store,
                                         struct source *source);

#endif
