#include "scan/scan.h"

#include "config/json_value.h"
#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/image/raw_doubt.h"
#include "scan/files.h"

#include <stdlib.h>
#include <string.h>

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

static bool warn_of_raw_layout(const struct raw_layout *layout, const struct image_page *page,
                               const struct observer *observer, struct error *error)
{
    static const char *const suspicions[] = {
        [RAW_OTHER_BYTE_ORDER] = "in the other byte order; check projections.raw.big_endian",
        [RAW_WIDER_TYPE] = "if two pixels are taken for one; check projections.raw.type",
        [RAW_SIDES_EXCHANGED] = "with columns and rows exchanged; check projections.raw.size"};
    enum raw_doubt doubt = RAW_PLAUSIBLE;
    if (image_is_raw(page) && !raw_find_doubt(page->path, layout, &doubt, error))
        return false;
    if (doubt != RAW_PLAUSIBLE)
        observer_note(observer, NOTE_WARNING, "%s looks scrambled, and is far smoother %s", page->path,
                      suspicions[doubt]);
    return true;
}

/* Plastimatch stores a PFM's top row first, against the format, and no view can reveal that. Its mark is the
 * matrix file beside each view. */
static bool check_row_order(const struct config *config, const struct image_page *page, struct error *error)
{
    const char *ending = ".pfm";
    if (config->import || geometry_has_poses(&config->geometry) || !text_ends_with(page->path, ending) ||
        cJSON_IsBool(json_find(config->document, "projections.flip_rows")))
        return true;
    char *matrix_path = text_format("%.*s.txt", (int)(strlen(page->path) - strlen(ending)), page->path);
    const bool ok = (matrix_path || OUT_OF_MEMORY(error, "a path")) &&
                    (!import_is_scanner_file(matrix_path) ||
                     REFUSE(error,
                            "%s comes from Plastimatch, whose PFM files are upside down; give fdkrecon %s in "
                            "place of the config, or set projections.flip_rows to true",
                            page->path, matrix_path));
    free(matrix_path);
    return ok;
}

/* Works out the rest from the three series. */
static bool describe(const struct projections_config *wanted, struct scan *scan, struct error *error)
{
    const struct image_format *format = &scan->projections.format;
    if (!check_field_size(&scan->flats, "projections.flats", format, error) ||
        !check_field_size(&scan->darks, "projections.darks", format, error) ||
        !window_create(wanted, format->columns, format->rows, &scan->window, error))
        return false;

    const struct page_list *list = &scan->projections.list;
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

/* A table that cannot be opened is refused by whoever needs it. */
static bool stamp_table(const char *path, struct scan *scan, struct error *error)
{
    struct input_file file;
    if (!path)
        return true;
    if (!input_open(path, &file, error))
        return error->kind == ERROR_REFUSED;
    scan->is_table_stamped = file_stamp_take(&file, &scan->table_stamp, error);
    input_close(&file);
    return scan->is_table_stamped;
}

bool scan_check_table(const struct scan *scan, const struct geometry_config *geometry, struct error *error)
{
    struct input_file file;
    if (!scan->is_table_stamped)
        return true;
    if (!input_open(geometry_table_path(geometry), &file, error))
        return false;
    const bool ok = file_stamp_check(&file, &scan->table_stamp, error);
    input_close(&file);
    return ok;
}

bool scan_open(const struct config *config, struct pool *pool, const struct observer *observer,
               struct scan *scan, struct error *error)
{
    const struct projections_config *wanted = &config->projections;
    *scan = (struct scan){.every = wanted->every};
    if (!stamp_table(geometry_table_path(&config->geometry), scan, error) ||
        !scan_files_open(config, pool, observer, scan, error) || !describe(wanted, scan, error))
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
    return check_row_order(config, &list->pages[0], error) &&
           warn_of_raw_layout(&wanted->raw, &list->pages[0], observer, error);
}

bool scan_open_growing(const struct config *config, const struct image_page *first, int count,
                       struct pool *pool, struct scan *scan, struct error *error)
{
    *scan = (struct scan){
        .projections.format = first->format, .every = config->projections.every, .is_growing = true};
    /* Without rows, a view that is read too early gives an error and not another's pixels. */
    struct image_page absent = *first;
    absent.format.rows = 0;
    bool ok = scan_files_open_fields(config, pool, scan, error);
    scan_allow_changes(scan);
    for (int i = 0; ok && i < count; i++)
        ok = page_list_add(&scan->projections.list, i ? &absent : first, error);
    return ok && describe(&config->projections, scan, error);
}

void scan_free(struct scan *scan)
{
    series_free(&scan->projections);
    series_free(&scan->flats);
    series_free(&scan->darks);
}

void scan_allow_changes(struct scan *scan)
{
    page_list_allow_changes(&scan->projections.list);
    page_list_allow_changes(&scan->flats.list);
    page_list_allow_changes(&scan->darks.list);
    scan->is_table_stamped = false;
}

bool scan_hides_change(const struct scan *scan)
{
    for (int i = 0; i < scan->projections.list.count; i++) {
        const struct image_page *page = &scan->projections.list.pages[i];
        if (page->is_stamped && page->index_in_file == 0 &&
            file_stamp_hides_change(image_pixels_path(page), &page->stamp))
            return true;
    }
    return false;
}

uint64_t scan_scratch_bytes(const struct scan *scan, int row_count)
{
    return scan->reader_scratch_bytes +
           window_scratch_bytes(&scan->window, &scan->projections.format, row_count);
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

bool scan_check_output(const struct scan *scan, const char *output_path, struct error *error)
{
    struct file_status output;
    if (!os_status(output_path, &output))
        return true;
    const struct page_list *lists[] = {&scan->projections.list, &scan->flats.list, &scan->darks.list};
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
