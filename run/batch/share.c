#include "run/batch/share.h"

#include "core/text.h"
#include "io/file/file.h"
#include "io/file/file_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Only one task can create a file. Its name is the place, and it holds the task's number, so that a task that
 * is requeued, or runs a second batch, finds its place again. */
static bool try_place(const char *path, const char *task, bool *is_ours, struct error *error)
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

static bool draw_place(const char *meeting_folder, long job, long task, struct share *share,
                       struct error *error)
{
    const struct short_text name = text_short("%ld\n", task);
    bool ok = true, is_ours = false;
    for (int place = 0; ok && !is_ours; place++) {
        char *path = text_format("%s/.fdkrecon-array-%ld/%d", meeting_folder, job, place);
        ok = (path || OUT_OF_MEMORY(error, "a path")) &&
             (place < share->count ||
              REFUSE(error,
                     "an earlier job of this number has taken all places; remove %s/.fdkrecon-array-%ld",
                     meeting_folder, job)) &&
             path_create_parents(path, error) && try_place(path, name.text, &is_ours, error);
        share->index = place;
        free(path);
    }
    return ok || WITHIN(error, "the array's numbers have gaps, so its tasks must agree on their shares");
}

bool share_of_array_task(const char *meeting_folder, struct share *share, struct error *error)
{
    *share = (struct share){0, 1};
    if (!getenv("SLURM_ARRAY_TASK_ID"))
        return true;
    const long task = text_to_count(getenv("SLURM_ARRAY_TASK_ID")),
               count = text_to_count(getenv("SLURM_ARRAY_TASK_COUNT")),
               least = text_to_count(getenv("SLURM_ARRAY_TASK_MIN")),
               most = text_to_count(getenv("SLURM_ARRAY_TASK_MAX")),
               job = text_to_count(getenv("SLURM_ARRAY_JOB_ID"));
    if (least < 0 || task < least || task > most || count < 1 || count > most - least + 1)
        return REFUSE(error,
                      "SLURM_ARRAY_TASK_ID is set, but SLURM_ARRAY_TASK_MIN, _MAX and _COUNT do not go with "
                      "it; unset it to take every scan");
    *share = (struct share){(int)(task - least), (int)count};
    if (count == most - least + 1)
        return true;
    /* SLURM_ARRAY_TASK_STEP is no help: 1-5:2,6,9 has the step, the ends and the count of 1-9:2. */
    return job >= 0 ? draw_place(meeting_folder, job, task, share, error)
                    : REFUSE(error, "the array's numbers have gaps, and SLURM_ARRAY_JOB_ID is not set");
}
