/* The machine's name, and how much of it this process may use. */
#ifndef FDK_OS_HOST_H
#define FDK_OS_HOST_H

#include <stddef.h>
#include <stdint.h>

/* Fills all of `name`, padding it with zeros. */
void host_name(char *name, size_t capacity);

/* In the rest, `root` is "" in the product; tests give a folder that imitates /proc and /sys. */

/* The number of CPUs in the affinity mask, or fewer if the cgroup's quota is less. */
int host_cores(const char *root);

/* The available memory, or less if a cgroup's limit leaves less. The page cache counts as available. */
uint64_t host_available_bytes(const char *root);

/* How much all programs have written to files that has not reached the disks yet; 0 if unknown. */
uint64_t host_unwritten_bytes(const char *root);

#endif
