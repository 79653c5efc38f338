/* Guards a scan's files against changing during a run, and against being replaced by its output. */
#include "scan/files.h"

#include "io/file/file.h"

#include <stdlib.h>
#include <string.h>

bool scan_files_check_table(const struct scan_files *files, const struct geometry_config *geometry,
                            struct error *error)
{
    bool ok = true;
    for (int table = 0; ok && table < GEOMETRY_TABLES; table++) {
        struct input_file file;
        if (!files->is_table_stamped[table])
            continue;
        if (!input_open(geometry_table_path(geometry, table), &file, error))
            return false;
        ok = file_stamp_check(&file, &files->table_stamps[table], error);
        input_close(&file);
    }
    return ok;
}

void scan_files_allow_changes(struct scan_files *files)
{
    page_list_allow_changes(&files->projections.list);
    page_list_allow_changes(&files->flats.list);
    page_list_allow_changes(&files->darks.list);
    memset(files->is_table_stamped, 0, sizeof files->is_table_stamped);
}

bool scan_files_hide_change(const struct scan_files *files)
{
    for (int i = 0; i < files->projections.list.count; i++) {
        const struct image_page *page = &files->projections.list.pages[i];
        if (page->is_stamped && page->index_in_file == 0 &&
            file_stamp_hides_change(image_pixels_path(page), &page->stamp))
            return true;
    }
    return false;
}

/* Whether `path` is the file with that status, or lies directly in the folder with it. */
static bool is_or_lies_in(const char *path, const struct file_status *output)
{
    const char *slash = strrchr(path, '/');
    char *folder = NULL;
    if (output->type == FILE_FOLDER)
        path = folder = slash ? strndup(path, (size_t)(slash - path) + 1) : strdup(".");
    struct file_status status;
    const bool is_same = path && os_status(path, &status) && os_is_same_file(&status, output);
    free(folder);
    return is_same;
}

bool scan_files_check_output(const struct scan_files *files, const char *output_path, struct error *error)
{
    struct file_status output;
    if (!os_status(output_path, &output))
        return true;
    const struct page_list *lists[] = {&files->projections.list, &files->flats.list, &files->darks.list};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list]->count; i++) {
            const struct image_page *page = &lists[list]->pages[i];
            const char *paths[] = {page->path, page->data_path};
            for (int k = 0; page->index_in_file == 0 && k < COUNT_OF(paths); k++)
                if (paths[k] && is_or_lies_in(paths[k], &output))
                    return REFUSE(error, "output.path: %s %s the input %s; choose another place", output_path,
                                  output.type == FILE_FOLDER ? "holds" : "is", paths[k]);
        }
    return true;
}
