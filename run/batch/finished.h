/* Whether a batch has been here before. */
#ifndef FDK_RUN_BATCH_FINISHED_H
#define FDK_RUN_BATCH_FINISHED_H

#include "config/config.h"
#include "core/observer.h"

/* Goes by the config that was saved beside the result, so the projections need not be there any more. A
 * result of other settings or inputs is refused, unless the config may overwrite it. */
bool finished_result_exists(const struct config *config, const struct observer *observer, bool *exists,
                            struct error *error);

#endif
