/* A volume is read as a list of pages, one for each slice, whichever format lists them. */
#include "io/volume/reader.h"

#include "io/file/file_set.h"
#include "io/image/series.h"
#include "io/volume/format.h"

#include <stdlib.h>
#include <string.h>

struct volume_reader {
    struct volume_facts facts;
    struct series series;
};

bool volume_is_named_as_volume(const char *path)
{
    const struct volume_format *format = volume_format_of(path);
    return format && format->index;
}

bool volume_facts_of_images(const struct page_list *list, struct volume_facts *facts, struct error *error)
{
    const struct image_page *page = list->pages;
    *facts = (struct volume_facts){.format = image_format_name(page)};
    if (!facts_set_size(facts, page->path, (double[]){page->format.columns, page->format.rows, list->count},
                        error))
        return false;
    facts_set_type_name(facts, page->format.stored_type);
    const struct volume_format *format = volume_format_named(facts->format);
    return !format || !format->read_image_facts || format->read_image_facts(page, facts, error);
}

static bool index_images(const char *path, struct volume_reader *reader, struct error *error)
{
    struct series *series = &reader->series;
    char gap[1024] = "";
    bool ok = file_set_list(&(struct file_set){.entries = &path, .count = 1}, &series->paths, error) &&
              numbering_check_series(&series->paths, gap, sizeof gap, error) &&
              (!gap[0] || REFUSE(error, "%s; a volume needs all its slices", gap));
    for (int i = 0; ok && i < series->paths.count; i++)
        ok = image_index(series->paths.items[i], &series->list, error);
    return ok && series_check_alike(&series->list, error) &&
           volume_facts_of_images(&series->list, &reader->facts, error);
}

static bool index_volume(const char *path, struct volume_reader *reader, struct error *error)
{
    const struct volume_format *format = volume_format_of(path);
    struct series *series = &reader->series;
    reader->facts.format = format->name;
    return text_list_take(&series->paths, strdup(path), error) &&
           format->index(series->paths.items[0], &reader->facts, &series->list, error);
}

bool volume_reader_open(const char *path, struct volume_reader **reader, struct error *error)
{
    struct volume_reader *made = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, path);
    if (!(volume_is_named_as_volume(path) ? index_volume : index_images)(path, made, error)) {
        volume_reader_close(made);
        return false;
    }
    *reader = made;
    return true;
}

void volume_reader_close(struct volume_reader *reader)
{
    if (!reader)
        return;
    series_free(&reader->series);
    free(reader);
}

const struct volume_facts *volume_reader_facts(const struct volume_reader *reader)
{
    return &reader->facts;
}

struct volume_reader_cost volume_reader_cost(const struct volume_reader *reader)
{
    const struct page_list *list = &reader->series.list;
    struct volume_reader_cost cost = {.held_bytes = list->held_bytes};
    for (int i = 0; i < list->count; i++) {
        cost.scratch_bytes = size_max(cost.scratch_bytes, list->pages[i].scratch_bytes);
        cost.is_sequential |= list->pages[i].is_streamed;
    }
    return cost;
}

static bool read_numbers(const struct volume_reader *reader, int slice, struct span rows, float *numbers,
                         struct error *error)
{
    const int slice_count = reader->facts.grid.size[2];
    if (slice < 0 || slice >= slice_count)
        return FAIL(error, "the volume has %d slices, but slice %d was asked for", slice_count, slice);
    const struct image_page *page = &reader->series.list.pages[slice];
    if (!image_read_rows(page, rows, numbers, error))
        return false;
    samples_widen(numbers, page->format.type, (size_t)page->format.columns * (size_t)rows.count);
    return true;
}

bool volume_reader_read_stored(struct volume_reader *reader, int slice, float *numbers, struct error *error)
{
    return read_numbers(reader, slice, (struct span){0, reader->facts.grid.size[1]}, numbers, error);
}

bool volume_reader_read_rows(const struct volume_reader *reader, int slice, struct span rows, float *values,
                             struct error *error)
{
    const double slope = reader->facts.slope, intercept = reader->facts.intercept;
    if (!read_numbers(reader, slice, rows, values, error))
        return false;
    if (slope != 1 || intercept != 0)
        for (size_t i = 0; i < (size_t)reader->facts.grid.size[0] * (size_t)rows.count; i++)
            values[i] = (float)(intercept + slope * values[i]);
    return true;
}

bool volume_reader_read(struct volume_reader *reader, struct span slices, float *values, struct error *error)
{
    const struct grid *grid = &reader->facts.grid;
    bool ok = true;
    for (int slice = slices.first; ok && slice < span_end(slices); slice++, values += grid_slice_voxels(grid))
        ok = volume_reader_read_rows(reader, slice, (struct span){0, grid->size[1]}, values, error);
    return ok;
}
