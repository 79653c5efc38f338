#include "io/volume/format.h"

#include "io/file/file.h"

#include <errno.h>
#include <string.h>

/* The table of formats. The first with a fitting ending counts, so that of a bare "/" comes last. */
#define VOLUME_FORMATS(ROW)                                                                                  \
    ROW(tiff_stack) ROW(nrrd) ROW(metaimage) ROW(nifti) ROW(nifti_gzip) ROW(vgi) ROW(zarr) ROW(tiff_slices)

#define DECLARE(name) extern const struct volume_format name##_format;
#define ADDRESS(name) &name##_format,
VOLUME_FORMATS(DECLARE)
static const struct volume_format *const formats[] = {VOLUME_FORMATS(ADDRESS)};

const struct volume_format *volume_format_of(const char *path)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (text_ends_with_any(path, formats[i]->endings, COUNT_OF(formats[i]->endings)))
            return formats[i];
    return NULL;
}

const struct volume_format *volume_format_named(const char *name)
{
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(name, formats[i]->name) == 0)
            return formats[i];
    return NULL;
}

bool volume_format_refuse(const char *path, struct error *error)
{
    char endings[256] = "";
    for (int i = 0; i < COUNT_OF(formats) - 1; i++)
        text_append_choice(endings, sizeof endings, i, COUNT_OF(formats) - 1, formats[i]->endings[0]);
    return REFUSE(error,
                  "the ending of \"%s\" names no format; end it with %s, or with / for a folder of slices",
                  path, endings);
}

bool draft_close_file(const struct volume_draft *draft, int descriptor, const char *path, bool was_ok,
                      struct error *error)
{
    if (!draft->syncs_in_bulk)
        return output_close(descriptor, path, was_ok, error);
    os_start_writeback(descriptor, 0, 0);
    return os_close(descriptor) ? was_ok : was_ok && FILE_ERROR(error, errno, "write", path);
}

struct draft_loop {
    const struct volume_draft *draft;
    int count;
    bool (*work)(const void *context, int item, struct error *error);
    const void *context;
};

static bool work_on_share(void *context, int share, int thread, struct error *error)
{
    (void)thread;
    const struct draft_loop *loop = context;
    bool ok = true;
    for (int item = share; ok && item < loop->count; item += loop->draft->threads)
        ok = observer_may_continue(loop->draft->observer, error) && loop->work(loop->context, item, error);
    return ok;
}

bool draft_for_each(const struct volume_draft *draft, int count,
                    bool (*work)(const void *context, int item, struct error *error), const void *context,
                    struct error *error)
{
    struct draft_loop loop = {draft, count, work, context};
    return draft->pool ? pool_run(draft->pool, work_on_share, &loop, draft->threads, error)
                       : work_on_share(&loop, 0, 0, error);
}
