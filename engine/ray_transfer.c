#include "engine/ray_transfer.h"

#include "os/memory.h"

#include <float.h>

static bool has_packed_images(const struct strided_array *array, int ordinal)
{
    return array && array->device == ordinal && array->element_bytes == sizeof(float) &&
           array->stride_bytes[2] == sizeof(float) &&
           array->stride_bytes[1] == array->shape[2] * array->stride_bytes[2];
}

float *ray_array_floats(const struct strided_array *array, int ordinal)
{
    return has_packed_images(array, ordinal) && (uintptr_t)array->data % sizeof(float) == 0 &&
                   array->stride_bytes[0] == array->shape[1] * array->stride_bytes[1]
               ? (float *)array->data
               : NULL;
}

static bool read_floats(const struct source *source, int image, struct span rows, float *values,
                        struct error *error)
{
    if (!source->read(source, image, rows, values, error))
        return false;
    samples_widen(values, source->type, (size_t)source->columns * (size_t)rows.count);
    return true;
}

/* `staging` is NULL where the device's memory is the host's. */
static bool move_image(const struct ray_transfer *transfer, int image, float *memory, float *staging,
                       struct error *error)
{
    const struct source *source = transfer->source;
    const struct sink *sink = transfer->sink;
    const struct span rows = transfer->images.rows, one = {image, 1};
    if (!staging)
        return source ? read_floats(source, image, rows, memory, error)
                      : sink->write(sink->context, one, memory, error);

    const uint64_t bytes = size_times3(transfer->columns, rows.count, sizeof(float));
    const struct strided_array *array = source ? source->array : sink->array;
    const bool is_on_device = has_packed_images(array, transfer->ordinal);
    void *other = is_on_device ? (void *)strided_array_row(array, image, rows.first) : staging;
    if (source)
        return (is_on_device || read_floats(source, image, rows, staging, error)) &&
               transfer->backend->copy(transfer->device, memory, other, bytes, error);
    return transfer->backend->copy(transfer->device, other, memory, bytes, error) &&
           (is_on_device || sink->write(sink->context, one, staging, error));
}

static bool move_images(void *context, int task, int thread, struct error *error)
{
    (void)thread;
    struct ray_transfer *transfer = context;
    const struct ray_images *images = &transfer->images;
    const int lanes = images->groups_of ? images->groups_of->lanes : 1, count = images->items.count * lanes;
    float *staging =
        transfer->staging ? (float *)(transfer->staging + transfer->image_bytes * (uint64_t)task) : NULL;
    for (int place; (place = transfer->next_image++) < count;) {
        const int item = images->items.first + place / lanes;
        const int image = images->groups_of ? images->groups_of->groups[item].views[place % lanes] : item;
        float *memory = images->memory + size_times3(transfer->columns, images->rows.count, place);
        if (image != RAY_NO_VIEW && (!observer_may_continue(transfer->observer, error) ||
                                     !move_image(transfer, image, memory, staging, error))) {
            transfer->next_image = count;
            return false;
        }
    }
    return true;
}

void ray_transfer_start(struct ray_transfer *transfer, struct ray_images images)
{
    transfer->images = images;
    transfer->next_image = 0;
    transfer->is_running = images.items.count > 0 && images.rows.count > 0;
    if (transfer->is_running)
        pool_start(transfer->pool, &transfer->group, TASK_URGENT, move_images, transfer, transfer->tasks);
}

bool ray_transfer_wait(struct ray_transfer *transfer, struct error *error)
{
    const bool was_running = transfer->is_running;
    transfer->is_running = false;
    return !was_running || pool_wait(transfer->pool, &transfer->group, error);
}

struct search {
    const struct source *source;
    const struct observer *observer;
    atomic_int next_image;
    struct mutex lock;
    float largest;
};

static float larger_finite(float largest, float value)
{
    const float magnitude = fabsf(value), finite = magnitude <= FLT_MAX ? magnitude : 0;
    return finite > largest ? finite : largest;
}

/* It keeps several maxima, so that the compiler can hold them in vectors. */
static float largest_of(const float *values, size_t count, float largest)
{
    enum { LANES = 16 };
    float lanes[LANES] = {0};
    size_t done = 0;
    for (; done + LANES <= count; done += LANES)
        for (int i = 0; i < LANES; i++)
            lanes[i] = larger_finite(lanes[i], values[done + i]);
    for (; done < count; done++)
        largest = larger_finite(largest, values[done]);
    for (int i = 0; i < LANES; i++)
        largest = larger_finite(largest, lanes[i]);
    return largest;
}

static bool search_images(void *context, int task, int thread, struct error *error)
{
    (void)task, (void)thread;
    struct search *search = context;
    const struct source *source = search->source;
    const size_t count = (size_t)source->columns * (size_t)source->rows;
    const float *packed = ray_array_floats(source->array, ARRAY_ON_HOST);
    struct pages image = packed ? (struct pages){0} : pages_allocate(count * sizeof(float));
    bool ok = packed || image.memory || OUT_OF_MEMORY(error, "an image");
    float largest = 0;
    for (int index; ok && (index = search->next_image++) < source->count;) {
        ok = observer_may_continue(search->observer, error) &&
             (packed ||
              read_floats(source, index, (struct span){0, source->rows}, (float *)image.memory, error));
        if (ok)
            largest =
                largest_of(packed ? packed + count * (size_t)index : (float *)image.memory, count, largest);
    }
    pages_free(&image);
    if (!ok)
        search->next_image = source->count;
    mutex_lock(&search->lock);
    search->largest = fmaxf(search->largest, largest);
    mutex_unlock(&search->lock);
    return ok;
}

bool ray_source_largest(const struct source *source, struct pool *pool, int tasks,
                        const struct observer *observer, float *largest, struct error *error)
{
    struct search search = {source, observer, .largest = 0};
    mutex_init(&search.lock);
    const bool ok = pool_run(pool, search_images, &search, tasks, error);
    mutex_destroy(&search.lock);
    *largest = search.largest;
    return ok;
}
