/* Measures copies between the host and its devices. */
#ifndef FDK_ENGINE_LINK_H
#define FDK_ENGINE_LINK_H

#include "engine/devices.h"

struct link_rate {
    double upload_bytes_per_s, download_bytes_per_s;
};

/* Copies on all `count` devices at the same time, since they may share the host's link, and gives each one's
 * rate. Each device copies `buffer_bytes` over and over, for about `seconds` each way. */
bool link_measure(const struct worker_device *devices, int count, bool is_pinned, uint64_t buffer_bytes,
                  double seconds, struct link_rate *rates, struct error *error);

#endif
