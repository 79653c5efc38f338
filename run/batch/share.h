/* Divides the scans of a batch among the tasks of a Slurm job array. */
#ifndef FDK_RUN_BATCH_SHARE_H
#define FDK_RUN_BATCH_SHARE_H

#include "core/error.h"

/* Every count-th scan, from the index-th on. */
struct share {
    int index, count;
};

/* Outside a job array, the share is all scans. If the array's task IDs have gaps, such as 1,5,7, Slurm does
 * not tell a task its index. The tasks then claim indices by creating files in a hidden folder inside
 * `shared_folder`, which all of them must see. */
bool share_of_array_task(const char *shared_folder, struct share *share, struct error *error);

/* Subdivides a share, for example among MPI ranks. */
static inline struct share share_divide(struct share share, int part, int part_count)
{
    return (struct share){share.index + share.count * part, share.count * part_count};
}

#endif
