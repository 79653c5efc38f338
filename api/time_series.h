/* projections.windows: one volume for each window of consecutive projections. */
#ifndef FDK_API_TIME_SERIES_H
#define FDK_API_TIME_SERIES_H

#include "api/operations.h"

/* reconstruct_files() for a config that has windows. The result is the last window's, with those of all
 * windows under "windows". */
bool time_series_reconstruct(const struct config *config, struct cluster *cluster,
                             struct resource_lease *lease, struct session *session, cJSON **result,
                             struct error *error);

#endif
