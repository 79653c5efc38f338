/* Reads a volume that is a series of images: a TIFF stack, a folder of slices, or a MetaImage. */
#include "io/file/file_set.h"
#include "io/image/formats/metaimage_header.h"
#include "io/image/readers.h"
#include "io/image/series.h"
#include "io/image/tiff/source.h"
#include "io/volume/notes.h"
#include "io/volume/source.h"

#include <stdlib.h>
#include <string.h>

struct images {
    struct series series;
    void *samples; /* one page's, unless they are floats */
};

/* ImageJ's origin is the pixel at which a coordinate is 0, and its function 0 is a straight line. That counts
 * an int16's numbers from -32768. */
static bool read_imagej_facts(const struct image_page *page, const char *description,
                              struct volume_facts *facts, struct error *error)
{
    static const char *const keys[] = {"xorigin", "yorigin", "zorigin"};
    double spacing_mm[3], origin_mm[3] = {0}, slope = 0, intercept = 0;
    if (!image_read_spacing(page, spacing_mm, error))
        return false;
    bool has_origin = false;
    for (int axis = 0; axis < 3; axis++) {
        double pixels = 0;
        if (header_numbers(description, keys[axis], 1, &pixels)) {
            origin_mm[axis] = -pixels * spacing_mm[axis];
            has_origin = true;
        }
    }
    facts_set_spacing(facts, spacing_mm, has_origin ? origin_mm : NULL);
    if (header_value_is(description, "cf", "0") && header_numbers(description, "c0", 1, &intercept) &&
        header_numbers(description, "c1", 1, &slope))
        facts_set_scale(facts, slope, intercept - slope * voxel_type_least(facts->encoding.type));
    return notes_read(page->path, description, facts, error);
}

static bool read_tiff_facts(const struct image_page *page, struct volume_facts *facts, struct error *error)
{
    struct tiff_source source;
    if (!tiff_source_open(page->path, 0, &source, error))
        return false;
    const char *description = NULL;
    const bool ok = !TIFFGetField(source.tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ||
                    read_imagej_facts(page, description, facts, error);
    tiff_source_close(&source);
    return ok;
}

static bool read_metaimage_facts(const char *path, struct volume_facts *facts, struct error *error)
{
    struct metaimage_header header;
    char *text = NULL;
    if (!metaimage_read_header(path, &header, error) || !header_text_read(path, &text, error))
        return false;
    text[size_min(header.bytes, strlen(text))] = '\0';
    double steps_mm[3][3];
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < 3; i++)
            steps_mm[axis][i] = header.placement.spacing_mm[axis] * header.placement.direction[axis][i];
    facts_set_steps(facts, steps_mm, header.placement.origin_mm);
    const bool ok = notes_read(path, text, facts, error);
    free(text);
    return ok;
}

bool volume_facts_of_images(const struct page_list *list, struct volume_facts *facts, struct error *error)
{
    const struct image_page *page = list->pages;
    *facts = (struct volume_facts){.format = image_format_name(page)};
    if (!facts_set_size(facts, page->path, (double[]){page->format.columns, page->format.rows, list->count},
                        error))
        return false;
    facts_set_type_name(facts, page->format.stored_type);
    if (page->reader == &tiff_reader)
        return read_tiff_facts(page, facts, error);
    return page->reader != &metaimage_reader || read_metaimage_facts(page->path, facts, error);
}

static bool read_slice(struct volume_reader *reader, int slice, float *numbers, struct error *error)
{
    struct images *images = reader->state;
    const struct image_page *page = &images->series.list.pages[slice];
    const struct span rows = {0, page->format.rows};
    if (page->format.type == SAMPLE_FLOAT32)
        return image_read_rows(page, rows, numbers, error);
    const size_t count = grid_slice_voxels(&reader->facts.grid), bytes = sample_bytes(page->format.type);
    if (!images->samples)
        images->samples = malloc(count * bytes);
    if (!(images->samples || OUT_OF_MEMORY(error, page->path)) ||
        !image_read_rows(page, rows, images->samples, error))
        return false;
    stored_to_floats((struct stored_type){NUMBER_UNSIGNED, 8 * (int)bytes}, images->samples, count, numbers);
    return true;
}

static void destroy(void *state)
{
    struct images *images = state;
    series_free(&images->series);
    free(images->samples);
    free(images);
}

bool images_open(const char *path, struct volume_reader *reader, struct error *error)
{
    struct images *images = calloc(1, sizeof *images);
    if (!images)
        return OUT_OF_MEMORY(error, path);
    *reader = (struct volume_reader){.state = images, .read_slice = read_slice, .destroy = destroy};
    struct series *series = &images->series;
    char gap[1024] = "";
    bool ok = file_set_list(&(struct file_set){.entries = &path, .count = 1}, &series->paths, error) &&
              file_set_check_series(&series->paths, gap, sizeof gap, error) &&
              (!gap[0] || REFUSE(error, "%s; a volume needs all its slices", gap));
    for (int i = 0; ok && i < series->paths.count; i++)
        ok = image_index(series->paths.items[i], &series->list, error);
    return ok && series_check_alike(&series->list, error) &&
           volume_facts_of_images(&series->list, &reader->facts, error);
}
