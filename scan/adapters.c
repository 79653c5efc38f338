#include "scan/adapters.h"

#include "scan/files.h"

static bool read_positive(const struct source *source, int image, struct span rows, void *samples,
                          struct error *error)
{
    const struct negative_adapter *adapter = source->context;
    if (!adapter->stored.read(&adapter->stored, image, rows, samples, error))
        return false;
    const size_t count = (size_t)source->columns * (size_t)rows.count;
    const int most = source->type == SAMPLE_UINT8 ? UINT8_MAX : UINT16_MAX,
              white = (int)fmin(adapter->white, 2.0 * most);
    uint8_t *bytes = samples;
    uint16_t *words = samples;
    float *floats = samples;
    for (size_t i = 0; source->type == SAMPLE_UINT8 && i < count; i++)
        bytes[i] = (uint8_t)int_clamp(white - bytes[i], 0, most);
    for (size_t i = 0; source->type == SAMPLE_UINT16 && i < count; i++)
        words[i] = (uint16_t)int_clamp(white - words[i], 0, most);
    for (size_t i = 0; source->type == SAMPLE_FLOAT32 && i < count; i++)
        floats[i] = (float)adapter->white - floats[i];
    return true;
}

static const char *name_negative(const struct source *source, int image)
{
    const struct negative_adapter *adapter = source->context;
    return adapter->stored.name(&adapter->stored, image);
}

void negative_adapter_wrap(struct negative_adapter *adapter, double white, struct source *source)
{
    *adapter = (struct negative_adapter){*source, white};
    source->read = read_positive;
    source->name = name_negative;
    source->context = adapter;
    source->array = NULL;
}

static bool read_projection(const struct source *source, int image, struct span rows, void *samples,
                            struct error *error)
{
    const struct sinogram_adapter *adapter = source->context;
    struct view_store *store = *adapter->store;
    struct source sinograms = adapter->sinograms;
    struct series_reader reader;
    series_reader_attach(&reader, &sinograms);
    const struct span line = {image, 1};
    bool ok = true;
    for (int i = 0; ok && i < rows.count; i++) {
        char *row = (char *)samples + source_row_bytes(source) * (uint64_t)i;
        ok = store ? view_store_read(store, &sinograms, rows.first + i, line, row, error)
                   : sinograms.read(&sinograms, rows.first + i, line, row, error);
    }
    image_handle_close(&reader.handle);
    return ok;
}

/* Every projection is spread over all the images. */
static const char *name_projection(const struct source *source, int image)
{
    (void)image;
    const struct sinogram_adapter *adapter = source->context;
    return adapter->sinograms.name(&adapter->sinograms, 0);
}

struct view_layout sinogram_adapter_wrap(struct sinogram_adapter *adapter, struct view_store *const *store,
                                         struct source *source)
{
    *adapter = (struct sinogram_adapter){*source, store};
    const struct source *sinograms = &adapter->sinograms;
    const struct image_transform whole = {.columns = sinograms->columns, .rows = sinograms->rows, .bin = 1};
    const struct image_transform untouched = transform_binning(&whole);
    struct view_layout layout = view_layout_of(sinograms, &untouched, 1);
    /* Rows are read singly, so even thin strips would be decoded many times over without a store. */
    layout.decoded_rows = layout.decoded_rows > 1 ? sinograms->rows : layout.decoded_rows;
    source->count = sinograms->rows;
    source->rows = sinograms->count;
    source->read = read_projection;
    source->name = name_projection;
    source->context = adapter;
    source->array = NULL;
    source->cost = (struct source_cost){sinograms->cost.held_bytes,
                                        .scratch_bytes = layout.decoded_rows
                                                             ? view_store_read_bytes(&layout, sinograms, 1)
                                                             : sinograms->cost.scratch_bytes +
                                                                   sinograms->cost.scratch_row_bytes};
    return layout;
}
