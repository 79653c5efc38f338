/* What this process may use of the machine. */
#ifndef FDK_CORE_HOST_H
#define FDK_CORE_HOST_H

#include <stdint.h>

/* `root` is "" in use; tests give a folder that imitates /proc and /sys. */

/* The affinity mask's cores, or fewer if the cgroup's quota is less. */
int host_cores(const char *root);

/* What the machine has available, or less if a cgroup's limit leaves less. Cached files count as free. */
uint64_t host_available_bytes(const char *root);

/* The count in a variable of the environment; -1 if it holds none. */
int host_count_in(const char *variable);

#endif
