#include "run/batch/share.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/file/file_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Tries to claim an index with O_EXCL, which only one task can win. The file's name is the index, and it
 * contains the task's ID, so that a task that is requeued or runs a second batch finds its index again. */
static bool try_claim(const char *path, const char *task, bool *is_ours, struct error *error)
{
    const int descriptor = os_open(path, OPEN_WRITE | OPEN_NEW);
    *is_ours = descriptor >= 0;
    if (*is_ours)
        return output_close(descriptor, path, output_write(descriptor, path, 0, task, strlen(task), error),
                            error);
    struct input_file file;
    if ((errno != EEXIST && !FILE_ERROR(error, errno, "create", path)) || !input_open(path, &file, error))
        return false;
    struct short_text holder = {""};
    const bool ok = file.bytes != strlen(task) || input_read(&file, 0, holder.text, strlen(task), error);
    input_close(&file);
    *is_ours = strcmp(holder.text, task) == 0;
    return ok;
}

static bool claim_index(const char *shared_folder, long job, long task, struct share *share,
                        struct error *error)
{
    const struct short_text name = text_short("%ld\n", task);
    bool ok = true, is_ours = false;
    for (int index = 0; ok && !is_ours; index++) {
        char *path = text_format("%s/.fdkrecon-array-%ld/%d", shared_folder, job, index);
        ok = (path || OUT_OF_MEMORY(error, "a path")) &&
             (index < share->count || REFUSE(error,
                                             "an earlier job with the same ID has claimed all task indices; "
                                             "remove %s/.fdkrecon-array-%ld",
                                             shared_folder, job)) &&
             path_create_parents(path, error) && try_claim(path, name.text, &is_ours, error);
        share->index = index;
        free(path);
    }
    return ok ||
           WITHIN(error, "the job array's task IDs have gaps, so its tasks divide the scans through files");
}

bool share_of_array_task(const char *shared_folder, struct share *share, struct error *error)
{
    *share = (struct share){0, 1};
    if (!getenv("SLURM_ARRAY_TASK_ID"))
        return true;
    const long task = text_to_count(getenv("SLURM_ARRAY_TASK_ID")),
               count = text_to_count(getenv("SLURM_ARRAY_TASK_COUNT")),
               min_id = text_to_count(getenv("SLURM_ARRAY_TASK_MIN")),
               max_id = text_to_count(getenv("SLURM_ARRAY_TASK_MAX")),
               job = text_to_count(getenv("SLURM_ARRAY_JOB_ID"));
    if (min_id < 0 || task < min_id || task > max_id || count < 1 || count > max_id - min_id + 1)
        return REFUSE(error, "SLURM_ARRAY_TASK_ID is set, but SLURM_ARRAY_TASK_MIN, _MAX and _COUNT are "
                             "missing or inconsistent with it; unset it to take every scan");
    *share = (struct share){(int)(task - min_id), (int)count};
    if (count == max_id - min_id + 1)
        return true;
    /* SLURM_ARRAY_TASK_STEP does not help: 1-5:2,6,9 has the same step, ends and count as 1-9:2. */
    return job >= 0 ? claim_index(shared_folder, job, task, share, error)
                    : REFUSE(error, "the job array's task IDs have gaps, and SLURM_ARRAY_JOB_ID is not set");
}
