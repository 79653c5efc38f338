#include "scan/files.h"

#include "config/json_value.h"
#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/image/image.h"

#include <stdlib.h>
#include <string.h>

struct search {
    const struct config *config;
    struct pool *pool;
    const struct observer *observer;
    const struct raw_layout *raw; /* NULL if every file must have a header */
    struct scan_files *files;
};

static bool list_files(const struct search *search, const struct file_set *set, struct text_list *paths,
                       struct error *error)
{
    return search->raw ? file_set_list_with_raw(set, paths, error) : file_set_list(set, paths, error);
}

static bool open_darks(const struct search *search, struct error *error)
{
    const struct field_config *darks = &search->config->projections.darks;
    struct text_list paths = {0};
    const bool ok = darks->kind != FIELD_IMAGES || darks->images.count == 0 ||
                    (list_files(search, &darks->images, &paths, error) &&
                     series_open(&paths, search->raw, false, search->pool, search->observer,
                                 &search->files->darks, error));
    text_list_free(&paths);
    return ok || WITHIN(error, "projections.darks");
}

/* "ref*.tif" also matches "ref_dark.tif", which would lower the flats' mean. */
static bool open_flats(const struct search *search, struct error *error)
{
    const struct field_config *flats = &search->config->projections.flats;
    struct text_list paths = {0};
    const bool ok = flats->kind != FIELD_IMAGES || flats->images.count == 0 ||
                    (list_files(search, &flats->images, &paths, error) &&
                     file_set_exclude(&paths, &search->files->darks.paths, error) &&
                     (paths.count > 0 || REFUSE(error, "projections.darks names the same files")) &&
                     series_open(&paths, search->raw, false, search->pool, search->observer,
                                 &search->files->flats, error));
    text_list_free(&paths);
    return ok || WITHIN(error, "projections.flats");
}

/* With even steps, an extra or missing file would silently shift the angles of all later ones. With a list of
 * angles it shows as a wrong count, unless the files are sinograms, whose rows would shift. */
static bool steps_evenly(const struct config *config)
{
    return angles_are_even(&config->geometry.angles) || config->projections.order == IMAGES_ARE_SINOGRAMS;
}

static bool check_numbering(const struct search *search, const struct text_list *paths, bool fields_fill_gaps,
                            struct error *error)
{
    char gap[1024] = "";
    if (!numbering_check_series(paths, gap, sizeof gap, error) ||
        (steps_evenly(search->config) && !numbering_warn_of_restart(paths, search->observer, error)))
        return false;
    if (!gap[0] || !steps_evenly(search->config))
        return true;
    if (fields_fill_gaps)
        observer_note(search->observer, NOTE_NOTICE,
                      "flat or dark fields are numbered among the projections; they are skipped, and no "
                      "angle is counted for them");
    else if (search->config->projections.allow_gaps)
        observer_note(search->observer, NOTE_WARNING,
                      "%s; the angles still step evenly from each file to the next", gap);
    else
        return REFUSE(error, "%s; restore what is missing, list the angles, or set projections.allow_gaps",
                      gap);
    return true;
}

/* Removes the flat and dark fields from what one pattern or folder matches. Some scanners number those along
 * with the projections, and the gaps that they leave are no error. */
static bool sift_matches(const struct search *search, const struct file_identities fields[2],
                         struct text_list *paths, struct error *error)
{
    bool fields_fill_gaps = false;
    for (int i = 0; i < 2; i++) {
        fields_fill_gaps = fields_fill_gaps || (fields[i].sorted.count > 0 && numbering_is_one_run(paths));
        if (!file_identities_exclude(&fields[i], paths, error))
            return false;
    }
    return check_numbering(search, paths, fields_fill_gaps, error);
}

/* A list's order is the user's, but each pattern or folder in it is a series like any other. */
static bool list_views(const struct search *search, struct text_list *paths, struct error *error)
{
    const struct file_set *set = &search->config->projections.files;
    struct file_identities fields[2] = {0};
    bool ok = file_identities_of(&search->files->darks.paths, &fields[0], error) &&
              file_identities_of(&search->files->flats.paths, &fields[1], error);
    bool has_single_files = false;
    for (int entry = 0; ok && entry < set->count; entry++) {
        const struct file_set one = {
            .base_folder = set->base_folder, .entries = set->entries + entry, .count = 1};
        struct text_list matches = {0};
        ok = list_files(search, &one, &matches, error);
        has_single_files |= matches.count == 1;
        ok = ok && (matches.count == 1 || sift_matches(search, fields, &matches, error)) &&
             file_set_append(paths, &matches, error);
        text_list_free(&matches);
    }
    for (int i = 0; i < COUNT_OF(fields); i++) {
        ok = ok && (!has_single_files || file_identities_exclude(&fields[i], paths, error));
        file_identities_free(&fields[i]);
    }
    return ok;
}

static int pages_in_file(const struct page_list *list, int first)
{
    int count = 1;
    while (first + count < list->count && list->pages[first + count].index_in_file > 0)
        count++;
    return count;
}

/* A file with more or fewer images than the others shifts the angles, as an extra or a missing file would. */
static bool check_pages_per_file(const struct search *search, struct error *error)
{
    const struct series *series = &search->files->projections;
    const struct page_list *list = &series->list;
    const struct projections_config *wanted = &search->config->projections;
    if (!steps_evenly(search->config) || wanted->count || wanted->files.count == series->paths.count)
        return true;
    int single_count = 0, longest = 0, longest_count = 0;
    for (int first = 0, count; first < list->count; first += count) {
        count = pages_in_file(list, first);
        single_count += count == 1;
        if (count > longest_count) {
            longest = first;
            longest_count = count;
        }
    }
    if (longest_count > 1 && 2 * single_count > series->paths.count)
        return REFUSE(error,
                      "%s holds %d images, but most files of the series hold one; replace it, or if all are "
                      "projections set projections.count to %d",
                      list->pages[longest].path, longest_count, list->count);

    /* A raw file that was cut off between two images looks complete, since it has no header. */
    for (int first = 0, count; first < list->count; first += count) {
        count = pages_in_file(list, first);
        if (count < longest_count && first + count < list->count && image_is_raw(&list->pages[first]))
            return REFUSE(error,
                          "%s holds %d images, but %s holds %d; copy it again, or if it is complete set "
                          "projections.count to %d",
                          list->pages[first].path, count, list->pages[longest].path, longest_count,
                          list->count);
    }
    return true;
}

/* A file lost from either end leaves no gap, but it leaves an unusual count, such as 359 or 999. */
static void warn_of_lost_end(const struct search *search)
{
    const struct projections_config *wanted = &search->config->projections;
    const struct angles_config *angles = &search->config->geometry.angles;
    const struct text_list *paths = &search->files->projections.paths;
    const int round_count = paths->count + 1;
    if (angles->kind == ANGLES_RANGE && wanted->order == IMAGES_ARE_VIEWS && !wanted->count &&
        !wanted->allow_gaps && wanted->files.count == 1 &&
        paths->count == search->files->projections.list.count &&
        (round_count % 100 == 0 || round_count % 180 == 0))
        observer_note(search->observer, NOTE_WARNING,
                      "there are %d projections, one short of %d; if none is missing before %s or after %s, "
                      "set projections.count to %d",
                      paths->count, round_count, paths->items[0], paths->items[paths->count - 1],
                      paths->count);
}

static bool open_views(const struct search *search, struct error *error)
{
    struct text_list paths = {0};
    const bool ok = list_views(search, &paths, error) &&
                    (paths.count > 0 ||
                     REFUSE(error, "every file that it names is a flat or dark field%s",
                            search->raw ? "" : "; projections without a header need projections.raw")) &&
                    series_open(&paths, search->raw, true, search->pool, search->observer,
                                &search->files->projections, error) &&
                    check_pages_per_file(search, error);
    text_list_free(&paths);
    if (ok)
        warn_of_lost_end(search);
    return ok || WITHIN(error, "projections.files");
}

/* Plastimatch stores a PFM's top row first, against the format, and the images cannot reveal that. Its scans
 * are recognised by the matrix file next to each projection. */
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

static bool check_views(const struct search *search, struct error *error)
{
    const struct projections_config *wanted = &search->config->projections;
    const struct page_list *list = &search->files->projections.list;
    if (wanted->count && wanted->count != list->count && wanted->order == IMAGES_ARE_VIEWS)
        return REFUSE(error, "projections.count is %d, but projections.files holds %d images (%s to %s)",
                      wanted->count, list->count, list->pages[0].path, list->pages[list->count - 1].path);
    if (list->pages[0].is_white_zero && wanted->negative_of == 0)
        observer_note(
            search->observer, NOTE_WARNING,
            "%s is tagged as a negative (MinIsWhite); its values are used as stored, so air must be high",
            list->pages[0].path);
    return check_row_order(search->config, &list->pages[0], error);
}

/* A table that cannot be opened is refused by whoever needs it. */
static bool stamp_table(const struct geometry_config *geometry, int table, struct scan_files *files,
                        struct error *error)
{
    struct input_file file;
    const char *path = geometry_table_path(geometry, table);
    if (!path)
        return true;
    if (!input_open(path, &file, error))
        return error->kind == ERROR_REFUSED;
    files->is_table_stamped[table] = file_stamp_take(&file, &files->table_stamps[table], error);
    input_close(&file);
    return files->is_table_stamped[table];
}

bool scan_files_open_fields(const struct config *config, struct pool *pool, struct scan_files *files,
                            struct error *error)
{
    const struct search search = {config, pool, NULL, projections_raw_layout(&config->projections), files};
    return open_darks(&search, error) && open_flats(&search, error);
}

bool scan_files_open(const struct config *config, struct pool *pool, const struct observer *observer,
                     struct scan_files *files, struct error *error)
{
    const struct search search = {config, pool, observer, projections_raw_layout(&config->projections),
                                  files};
    for (int table = 0; table < GEOMETRY_TABLES; table++)
        if (!stamp_table(&config->geometry, table, files, error))
            return false;
    return open_darks(&search, error) && open_flats(&search, error) &&
           (config->projections.files.count == 0 ||
            (open_views(&search, error) && check_views(&search, error)));
}

void scan_files_free(struct scan_files *files)
{
    series_free(&files->projections);
    series_free(&files->flats);
    series_free(&files->darks);
}

static bool series_reader_read(struct series_reader *reader, int image, struct span rows, void *samples,
                               struct error *error)
{
    const uint64_t bytes_before = os_thread_bytes_read();
    const bool ok =
        image_handle_read_rows(&reader->handle, &reader->series->list.pages[image], rows, samples, error);
    reader->series->bytes_read += os_thread_bytes_read() - bytes_before;
    return ok;
}

static bool read_rows(const struct source *source, int image, struct span rows, void *samples,
                      struct error *error)
{
    struct series_reader reader = {.series = source->context};
    const bool ok = series_reader_read(&reader, image, rows, samples, error);
    image_handle_close(&reader.handle);
    return ok;
}

static const char *name_image(const struct source *source, int image)
{
    return ((const struct series *)source->context)->list.pages[image].path;
}

struct source series_source(struct series *series)
{
    const struct page_list *list = &series->list;
    const struct image_format *format = &series->format;
    struct source source = {
        list->count,       format->columns,    format->rows,      format->type,
        .read = read_rows, .name = name_image, .context = series, .cost.held_bytes = list->held_bytes};
    memcpy(source.stored_type, format->stored_type, sizeof source.stored_type);
    struct source_cost *cost = &source.cost;
    cost->is_in_memory = list->count > 0 && path_is_in_memory(list->pages[0].path);
    for (const struct image_page *page = list->pages; list->count && page < list->pages + list->count;
         page++) {
        cost->is_in_memory &= page->is_plain;
        cost->decodes_whole_images |= !page->is_plain && 4 * (int64_t)page->rows_per_decode > format->rows;
        cost->decoded_rows = int_max(cost->decoded_rows, page->is_plain ? 0 : page->rows_per_decode);
        cost->scratch_bytes = size_max(cost->scratch_bytes, page->scratch_bytes);
    }
    return source;
}

static bool read_rows_by_reader(const struct source *source, int image, struct span rows, void *samples,
                                struct error *error)
{
    return series_reader_read(source->context, image, rows, samples, error);
}

static const char *name_image_by_reader(const struct source *source, int image)
{
    return ((const struct series_reader *)source->context)->series->list.pages[image].path;
}

void series_reader_attach(struct series_reader *reader, struct source *source)
{
    *reader = (struct series_reader){.series = source->context};
    if (source->read != read_rows)
        return;
    source->read = read_rows_by_reader;
    source->name = name_image_by_reader;
    source->context = reader;
}
