#include "scan/scan.h"

#include <stdlib.h>

static bool check_field_size(const struct source *field, const char *key, const struct source *projections,
                             struct error *error)
{
    if (field->count == 0 || (field->columns == projections->columns && field->rows == projections->rows))
        return true;
    const bool suits_sinograms = field->columns == projections->columns && field->rows == projections->count;
    return REFUSE(error, "%s: %s is %d x %d pixels, but the projections are %d x %d%s", key,
                  field->name(field, 0), field->columns, field->rows, projections->columns, projections->rows,
                  suits_sinograms
                      ? "; projections.order says whether their images are \"views\" or \"sinograms\""
                      : "");
}

static bool create(const struct config *config, struct scan *scan, struct error *error)
{
    *scan = (struct scan){.files = calloc(1, sizeof *scan->files), .every = config->projections.every};
    return scan->files || OUT_OF_MEMORY(error, "the scan");
}

static bool adapt(const struct projections_config *wanted, struct scan *scan, struct error *error)
{
    struct source *sources[] = {&scan->projections, &scan->flats, &scan->darks};
    if (wanted->negative_of > 0) {
        scan->negatives = calloc(COUNT_OF(sources), sizeof *scan->negatives);
        if (!scan->negatives)
            return OUT_OF_MEMORY(error, "the scan");
        for (int i = 0; i < COUNT_OF(sources); i++)
            negative_adapter_wrap(&scan->negatives[i], wanted->negative_of, sources[i]);
    }
    if (wanted->order == IMAGES_ARE_SINOGRAMS) {
        scan->sinograms = malloc(sizeof *scan->sinograms);
        if (!scan->sinograms)
            return OUT_OF_MEMORY(error, "the scan");
        const struct view_layout layout =
            sinogram_adapter_wrap(scan->sinograms, &scan->store, &scan->projections);
        scan->layout = scan->has_files ? layout : scan->layout;
    }
    return true;
}

/* Chooses the three sources, and works out the rest from them. */
static bool describe(const struct config *config, struct scan_inputs inputs, struct scan *scan,
                     struct error *error)
{
    const struct projections_config *wanted = &config->projections;
    scan->projections = inputs.projections ? *inputs.projections : series_source(&scan->files->projections);
    scan->flats = inputs.flats ? *inputs.flats : series_source(&scan->files->flats);
    scan->darks = inputs.darks ? *inputs.darks : series_source(&scan->files->darks);
    scan->has_files = !inputs.projections;
    if (!adapt(wanted, scan, error))
        return false;
    const struct source *projections = &scan->projections;
    if (wanted->count && wanted->count != projections->count)
        return REFUSE(error, "projections.count is %d, but %s holds %d %s", wanted->count,
                      projections->name(projections, 0), projections->count,
                      scan->sinograms ? "rows" : "images");
    if (!check_field_size(&scan->flats, "projections.flats", projections, error) ||
        !check_field_size(&scan->darks, "projections.darks", projections, error) ||
        !transform_create(wanted, projections->columns, projections->rows, &scan->transform, error))
        return false;
    scan->type = transform_sample_type(&scan->transform, projections);
    scan->decodes_whole_images = scan->transform.is_transposed || projections->cost.decodes_whole_images;
    if (scan->has_files && !scan->sinograms)
        scan->layout = view_layout_of(projections, &scan->transform, scan->every);
    return scan_set_repairs(config, scan, error);
}

bool scan_open(const struct config *config, struct scan_inputs inputs, struct pool *pool,
               const struct observer *observer, struct scan *scan, struct error *error)
{
    return create(config, scan, error) && scan_files_open(config, pool, observer, scan->files, error) &&
           describe(config, inputs, scan, error);
}

bool scan_open_growing(const struct config *config, const struct image_page *first, int count,
                       struct pool *pool, struct scan *scan, struct error *error)
{
    if (!create(config, scan, error))
        return false;
    if (config->projections.order == IMAGES_ARE_SINOGRAMS)
        return REFUSE(error,
                      "sinograms cannot be reconstructed while they are written; wait for the last one");
    struct series *projections = &scan->files->projections;
    projections->format = first->format;
    /* Without rows, a view that is read too early gives an error and not another's pixels. */
    struct image_page absent = *first;
    absent.format.rows = 0;
    bool ok = scan_files_open_fields(config, pool, scan->files, error);
    scan_files_allow_changes(scan->files);
    for (int i = 0; ok && i < count; i++)
        ok = page_list_add(&projections->list, i ? &absent : first, error);
    return ok && describe(config, (struct scan_inputs){0}, scan, error);
}

struct stream_check {
    const struct scan *scan;
    const struct observer *observer;
    _Atomic int next_image;
};

/* Does nothing unless `first` is the first page of such a file. */
static bool check_stream(const struct stream_check *check, int first, struct error *error)
{
    const struct scan *scan = check->scan;
    const struct source *projections = scan_stored_images(scan);
    const struct image_page *pages = scan->files->projections.list.pages;
    if (pages[first].index_in_file > 0 || !image_awaits_check(&pages[first]))
        return true;
    void *row = malloc(source_row_bytes(projections));
    bool ok = row || OUT_OF_MEMORY(error, pages[first].path);
    for (int image = first; ok && image < projections->count && pages[image].index_in_file == image - first;
         image++)
        ok = observer_may_continue(check->observer, error) &&
             (!scan->store || image % scan->layout.every ||
              view_store_fill(scan->store, projections, image, error)) &&
             (!image_awaits_check(&pages[image]) ||
              projections->read(projections, image, (struct span){projections->rows - 1, 1}, row, error));
    free(row);
    return ok;
}

static bool check_streams(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    struct stream_check *check = context;
    const int count = scan_stored_images(check->scan)->count;
    for (int image; (image = check->next_image++) < count;)
        if (!check_stream(check, image, error)) {
            check->next_image = count;
            return false;
        }
    return true;
}

bool scan_check_streams(const struct scan *scan, struct pool *pool, uint64_t memory_bytes,
                        const struct observer *observer, struct error *error)
{
    const struct page_list *list = &scan->files->projections.list;
    bool is_needed = false;
    for (int i = 0; scan->has_files && !scan_is_growing(scan) && i < list->count; i++)
        is_needed |= image_awaits_check(&list->pages[i]);
    const int threads =
        size_count(memory_bytes, scan_scratch_bytes(scan, scan->transform.rows), 1, pool_threads(pool));
    return !is_needed ||
           pool_run(pool, check_streams, &(struct stream_check){scan, .observer = observer}, threads,
                    error) ||
           WITHIN(error, "projections.files");
}

void scan_free(struct scan *scan)
{
    if (scan->files)
        scan_files_free(scan->files);
    free(scan->files);
    free(scan->negatives);
    free(scan->sinograms);
    free(scan->images);
    free(scan->lines);
    *scan = (struct scan){0};
}

/* Rows in the store were checked when they were read. A run must still end if their file changes later. */
static bool read_from_store(const struct source *source, int image, struct span rows, void *samples,
                            struct error *error)
{
    const struct scan *scan = source->context;
    return view_store_read(scan->store, &scan->projections, image, rows, samples, error) &&
           image_check_file(&scan->files->projections.list.pages[image], error);
}

static const char *name_in_store(const struct source *source, int image)
{
    const struct scan *scan = source->context;
    return scan->projections.name(&scan->projections, image);
}

bool scan_read_limited_rows(const struct scan *scan, int view, struct span rows,
                            const struct bin_limit *limit, void *samples, struct error *error)
{
    const int image = scan_image_of(scan, view);
    if (!scan->store || scan->sinograms)
        return transform_read_limited_rows(&scan->transform, &scan->projections, image, rows, limit, samples,
                                           error);
    const struct image_transform binning = transform_binning(&scan->transform);
    const struct source stored = {scan->projections.count, binning.whole_columns,   binning.whole_rows,
                                  scan->projections.type,  .read = read_from_store, .name = name_in_store,
                                  .context = (void *)scan};
    return transform_read_limited_rows(&binning, &stored, image, rows, limit, samples, error);
}

/* It does not depend on whether there is a store, so that the least memory that a job needs does not depend
 * on the memory that it has. A store for a layout that is not coarse is optional, and pays for its own reads.
 */
uint64_t scan_scratch_bytes(const struct scan *scan, int row_count)
{
    const uint64_t filling_bytes = scan->line_count ? 2 * scan_row_bytes(scan) : 0;
    if (!view_layout_is_coarse(&scan->layout) || scan->sinograms)
        return filling_bytes + transform_scratch_bytes(&scan->transform, &scan->projections, row_count);
    const struct image_transform binning = transform_binning(&scan->transform);
    const struct source stored = {.columns = binning.whole_columns, .type = scan->projections.type};
    return filling_bytes + view_store_read_bytes(&scan->layout, &scan->projections, row_count * binning.bin) +
           transform_scratch_bytes(&binning, &stored, row_count);
}

const struct scan *scan_reader_open(const struct scan *scan, struct scan_reader *reader)
{
    reader->scan = *scan;
    series_reader_attach(&reader->files, &reader->scan.projections);
    return &reader->scan;
}

void scan_reader_close(struct scan_reader *reader)
{
    image_handle_close(&reader->files.handle);
}

uint64_t scan_bytes_read(const struct scan *scan)
{
    const struct scan_files *files = scan->files;
    return files ? files->projections.bytes_read + files->flats.bytes_read + files->darks.bytes_read : 0;
}

/* A slab cannot end before its rows are decoded in all views. With whole images, all but the first slab are
 * then computed after the decoding rather than during it, so there are only two: the second overlaps with
 * writing the first. Without the store in memory, there are so few that a scratch file is not needed. */
static int most_pieces(const struct view_layout *layout, bool is_stored_in_memory)
{
    const int rows = layout->transform.rows;
    if (is_stored_in_memory)
        return 2 * layout->decoded_rows >= rows ? 2 : 0;
    return view_layout_is_coarse(layout) ? int_max(rows / (2 * layout->decoded_rows), 1) : 0;
}

/* The engine counts the tables of the views that it sees, so those that projections.every skips are added
 * here. */
struct source_cost scan_cost(const struct scan *scan)
{
    const uint64_t one_row_bytes = scan_scratch_bytes(scan, 1);
    const bool is_stored_in_memory = scan->store && !scan->sinograms && view_store_is_in_memory(scan->store);
    const uint64_t table_bytes =
        view_layout_is_coarse(&scan->layout) ? view_store_table_bytes(&scan->layout) : 0;
    return (struct source_cost){
        .held_bytes = table_bytes + scan->projections.cost.held_bytes + scan->flats.cost.held_bytes +
                      scan->darks.cost.held_bytes +
                      IMAGE_TABLE_BYTES * (uint64_t)(scan->projections.count - scan->view_count),
        .scratch_bytes = one_row_bytes,
        .scratch_row_bytes = scan_scratch_bytes(scan, 2) - one_row_bytes,
        .most_pieces = most_pieces(&scan->layout, is_stored_in_memory),
        .decodes_whole_images = scan->decodes_whole_images && !is_stored_in_memory,
        .is_in_memory = is_stored_in_memory
                            ? scan->transform.bin == 1
                            : scan->transform.is_whole_rows && scan->projections.cost.is_in_memory};
}
