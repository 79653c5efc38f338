#include "recon/scan.h"

#include "io/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool open_field(const struct field_config *field, const char *key, struct pool *pool,
                       struct series *series, struct error *error)
{
    struct text_list paths = {0};
    const bool ok = field->kind != FIELD_IMAGES || (file_set_list(&field->images, &paths, error) &&
                                                    series_open(&paths, pool, series, error));
    text_list_free(&paths);
    return ok || WITHIN(error, "%s", key);
}

static bool check_numbering(const struct config *config, const struct text_list *paths,
                            const struct observer *observer, struct error *error)
{
    char gap[1024] = "";
    if (config->projections.files.is_list)
        return true;
    if (!file_set_check_series(paths, gap, sizeof gap, error))
        return false;
    const bool steps_evenly =
        config->geometry.angles.kind == ANGLES_STEP || config->geometry.angles.kind == ANGLES_RANGE;
    if (!gap[0] || !steps_evenly)
        return true;
    if (!config->projections.allow_gaps)
        return REFUSE(error, "%s; restore what is missing, list the angles, or set projections.allow_gaps",
                      gap);
    observer_note(observer, NOTE_WARNING, "%s; the angles still step evenly from each file to the next", gap);
    return true;
}

static bool open_projections(const struct config *config, struct pool *pool, const struct observer *observer,
                             struct scan *scan, struct error *error)
{
    struct text_list paths = {0};
    const bool ok = file_set_list(&config->projections.files, &paths, error) &&
                    file_set_exclude(&paths, &scan->flats.paths, error) &&
                    file_set_exclude(&paths, &scan->darks.paths, error) &&
                    (paths.count > 0 || REFUSE(error, "every file that it names is a flat or a dark")) &&
                    check_numbering(config, &paths, observer, error) &&
                    series_open(&paths, pool, &scan->projections, error);
    text_list_free(&paths);
    return ok || WITHIN(error, "projections.files");
}

static bool check_field_size(const struct series *field, const char *key, const struct image_format *format,
                             struct error *error)
{
    if (field->list.count == 0 ||
        (field->format.columns == format->columns && field->format.rows == format->rows))
        return true;
    return REFUSE(error, "%s: %s is %d x %d pixels, but the projections are %d x %d", key,
                  field->list.pages[0].path, field->format.columns, field->format.rows, format->columns,
                  format->rows);
}

bool scan_open(const struct config *config, struct pool *pool, const struct observer *observer,
               struct scan *scan, struct error *error)
{
    const struct projections_config *wanted = &config->projections;
    *scan = (struct scan){.every = wanted->every};
    const struct image_format *format = &scan->projections.format;
    if (!open_field(&wanted->flats, "projections.flats", pool, &scan->flats, error) ||
        !open_field(&wanted->darks, "projections.darks", pool, &scan->darks, error) ||
        !open_projections(config, pool, observer, scan, error) ||
        !check_field_size(&scan->flats, "projections.flats", format, error) ||
        !check_field_size(&scan->darks, "projections.darks", format, error) ||
        !window_create(wanted, format->columns, format->rows, &scan->window, error))
        return false;

    const struct page_list *list = &scan->projections.list;
    if (wanted->count && wanted->count != list->count)
        return REFUSE(error, "projections.count is %d, but projections.files holds %d images (%s to %s)",
                      wanted->count, list->count, list->pages[0].path, list->pages[list->count - 1].path);
    if (list->pages[0].is_white_zero)
        observer_note(
            observer, NOTE_WARNING,
            "%s is tagged as a negative (MinIsWhite); its values are used as stored, so air must be high",
            list->pages[0].path);

    scan->view_count = (list->count - 1) / scan->every + 1;
    scan->type = window_sample_type(&scan->window, &list->pages[0]);
    scan->decodes_whole_images = scan->window.is_transposed;
    scan->is_in_memory = scan->window.is_whole_rows && path_is_in_memory(list->pages[0].path);
    for (int i = 0; i < list->count; i++) {
        scan->is_in_memory &= list->pages[i].is_plain;
        scan->decodes_whole_images |=
            !list->pages[i].is_plain && 4 * (int64_t)list->pages[i].rows_per_decode > format->rows;
        scan->reader_scratch_bytes = size_max(scan->reader_scratch_bytes, list->pages[i].scratch_bytes);
    }
    return true;
}

void scan_free(struct scan *scan)
{
    series_free(&scan->projections);
    series_free(&scan->flats);
    series_free(&scan->darks);
}

uint64_t scan_scratch_bytes(const struct scan *scan, int row_count)
{
    return scan->reader_scratch_bytes +
           window_scratch_bytes(&scan->window, &scan->projections.format, row_count);
}

/* Whether `path` is the file with that status, or lies directly in the folder with it. */
static bool is_or_lies_in(const char *path, const struct stat *output)
{
    const char *slash = strrchr(path, '/');
    char *folder = NULL;
    if (S_ISDIR(output->st_mode))
        path = folder = slash ? strndup(path, (size_t)(slash - path) + 1) : strdup(".");
    struct stat status;
    const bool is_same = path && stat(path, &status) == 0 && status.st_dev == output->st_dev &&
                         status.st_ino == output->st_ino;
    free(folder);
    return is_same;
}

bool scan_check_output(const struct scan *scan, const char *output_path, struct error *error)
{
    struct stat output;
    if (stat(output_path, &output) != 0)
        return true;
    const struct text_list *lists[] = {&scan->projections.paths, &scan->flats.paths, &scan->darks.paths};
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < lists[list]->count; i++)
            if (is_or_lies_in(lists[list]->items[i], &output))
                return REFUSE(error, "output.path: %s %s the input %s; choose another place", output_path,
                              S_ISDIR(output.st_mode) ? "holds" : "is", lists[list]->items[i]);
    return true;
}
