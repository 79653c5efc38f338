/* Which scans of a batch fall to this task of a Slurm array. */
#ifndef FDK_RUN_BATCH_SHARE_H
#define FDK_RUN_BATCH_SHARE_H

#include "core/error.h"

/* Every count-th scan, from the index-th on. */
struct share {
    int index, count;
};

/* All scans, outside an array. Slurm does not tell a task its place among numbers with gaps, such as 1,5,7,
 * so those draw places in a hidden folder within `meeting_folder`, which all must share. */
bool share_of_array_task(const char *meeting_folder, struct share *share, struct error *error);

static inline struct share share_divide(struct share share, int part, int part_count)
{
    return (struct share){share.index + share.count * part, share.count * part_count};
}

#endif
