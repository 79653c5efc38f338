#include "tests/engine/arrays.h"

#include "correct/calibrated_source.h"
#include "tests/engine/trial.h"

#include <stdlib.h>
#include <string.h>

enum { FILLER = 0xA5 };

static bool refuse_read(const struct source *source, int image, struct span rows, void *samples,
                        struct error *error)
{
    (void)source, (void)image, (void)rows, (void)samples;
    return FAIL(error, "the source was read through the host");
}

static bool refuse_write(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)context, (void)slices, (void)voxels;
    return FAIL(error, "the sink was written through the host");
}

static size_t array_bytes(const struct strided_array *array)
{
    return (size_t)array->stride_bytes[0] * (size_t)array->shape[0];
}

/* On the host, with `padding` elements after each row and as many rows after each image. */
static struct strided_array padded_array(size_t element_bytes, int images, int rows, int columns, int padding)
{
    const int64_t pitch = (int64_t)element_bytes * (columns + padding);
    struct strided_array array = {.element_bytes = element_bytes,
                                  .shape = {images, rows, columns},
                                  .stride_bytes = {pitch * (rows + padding), pitch, (int64_t)element_bytes}};
    array.data = memset(allocate_zeroed(array_bytes(&array), 1), FILLER, array_bytes(&array));
    return array;
}

static struct strided_array uploaded(const struct array_memory *memory, struct strided_array array)
{
    array.data = memory->upload(array.data, array_bytes(&array));
    array.device = memory->ordinal;
    array.stream = memory->stream;
    return array;
}

static void check_layout(const struct array_memory *memory, const struct trial *wanted, int workers,
                         int padding)
{
    struct trial *trial = trial_prepare("%s compute.slabs=3 corrections.cone=false",
                                        workers_setting(memory->device_json, workers).text);
    const struct job *job = &trial->job;
    const int *size = job->parameters.grid.size;
    struct calibrated_source calibrated;
    calibrated_source_init(&job->scan, &job->calibration, &calibrated);
    struct source source = calibrated.source;
    struct error error;

    const struct strided_array views =
        padded_array(sample_bytes(source.type), source.count, source.rows, source.columns, padding);
    for (int view = 0; view < source.count; view++)
        for (int row = 0; row < source.rows; row++)
            assert_ok(source.read(&source, view, (struct span){row, 1}, strided_array_row(&views, view, row),
                                  &error),
                      &error);
    const struct strided_array volume = padded_array(sizeof(float), size[2], size[1], size[0], padding),
                               expected = padded_array(sizeof(float), size[2], size[1], size[0], padding);
    for (int line = 0; line < size[2] * size[1]; line++)
        memcpy(strided_array_row(&expected, line / size[1], line % size[1]),
               wanted->voxels + (ptrdiff_t)line * size[0], (size_t)size[0] * sizeof(float));

    const struct strided_array input = uploaded(memory, views), output = uploaded(memory, volume);
    source.read = refuse_read;
    source.array = &input;
    const struct sink sink = {refuse_write, .array = &output};
    const struct pipeline_setup setup = {
        &job->parameters, &job->plan, &source, &sink, &job->resources, .observer = job->observer};
    assert_ok(pipeline_run(&setup, &trial->report, &error), &error);
    memory->download(volume.data, output.data, array_bytes(&volume));
    memory->download(views.data, input.data, array_bytes(&views));

    require(memcmp(volume.data, expected.data, array_bytes(&volume)) == 0,
            "%d workers, padding %d: the volume or its padding differs", workers, padding);
    assert_string_equal(trial->warnings, wanted->warnings);
    assert_true(trial->report.bytes_read >= wanted->report.bytes_read - wanted->prepared_bytes_read);
    free(expected.data);
    free(volume.data);
    free(views.data);
    trial_free(trial);
}

/* An odd number of views pads the view order. The counts and the height are
 * such that one batch, and one slab, take more than one call to copy. */
void check_arrays(const struct array_memory *memory)
{
    static const int counts[] = {144, 135};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        trial_simulate("simulation.detector=[40,40] geometry.pixel_mm=1.6 volume.size=[16,16,400] "
                       "volume.voxel_mm=[1.5,1.5,0.06] compute.threads=2 projections.count=%d",
                       counts[i]);
        struct trial *wanted = trial_run(trial_prepare("%s compute.slabs=1 corrections.cone=false",
                                                       workers_setting(memory->device_json, 1).text));
        assert_same_bits(wanted, wanted, "the reference");
        check_layout(memory, wanted, 1, 0);
        check_layout(memory, wanted, 2, 3);
        trial_free(wanted);
    }
}
