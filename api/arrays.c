#include "api/arrays.h"

#include "core/text.h"
#include "kernels/device_array.h"

#include <inttypes.h>
#include <string.h>

static const struct stored_type TYPES[] = {
    [FDK_FLOAT32] = {NUMBER_FLOAT, 32},   [FDK_UINT8] = {NUMBER_UNSIGNED, 8},
    [FDK_UINT16] = {NUMBER_UNSIGNED, 16}, [FDK_INT16] = {NUMBER_SIGNED, 16},
    [FDK_INT8] = {NUMBER_SIGNED, 8},      [FDK_INT32] = {NUMBER_SIGNED, 32},
    [FDK_UINT32] = {NUMBER_UNSIGNED, 32}, [FDK_INT64] = {NUMBER_SIGNED, 64},
    [FDK_UINT64] = {NUMBER_UNSIGNED, 64}, [FDK_FLOAT16] = {NUMBER_FLOAT, 16},
    [FDK_FLOAT64] = {NUMBER_FLOAT, 64}};

static bool is_type(fdk_type type)
{
    return (unsigned)type < COUNT_OF(TYPES);
}

/* A wrong type or shape gives wrong strides here, and is refused when the array is used. */
fdk_array fdk_host_array(void *data, fdk_type type, int64_t images, int64_t rows, int64_t columns)
{
    const uint64_t bytes = is_type(type) ? (uint64_t)TYPES[type].bits / 8 : 0;
    const uint64_t row_bytes = bytes * (uint64_t)columns;
    return (fdk_array){data,
                       type,
                       FDK_HOST,
                       NULL,
                       {images, rows, columns},
                       {(int64_t)(row_bytes * (uint64_t)rows), (int64_t)row_bytes, (int64_t)bytes},
                       0};
}

struct array_description {
    char text[96];
};

/* "360 x 512 x 512 uint16" */
static struct array_description describe(const fdk_array *array)
{
    struct image_format format;
    struct array_description description = {""};
    stored_type_describe(TYPES[array->type], &format);
    text_append(description.text, sizeof description.text, "%" PRId64 " x %" PRId64 " x %" PRId64 " %s",
                array->shape[0], array->shape[1], array->shape[2], format.stored_type);
    return description;
}

static bool check_elements(const fdk_array *given, struct error *error)
{
    if (!is_type(given->type))
        return REFUSE(error, "its type is %d, which is no fdk_type", (int)given->type);
    if (given->shape[0] < 1 || given->shape[1] < 1 || given->shape[2] < 1)
        return REFUSE(error, "it is empty: %s", describe(given).text);
    if (given->device < FDK_HOST)
        return REFUSE(error, "its device is %d; use FDK_HOST or a GPU's ordinal", given->device);
    return given->data || REFUSE(error, "its data is NULL");
}

/* The shape must fit in ints. */
static bool translate(const fdk_array *given, struct strided_array *array, struct error *error)
{
    const int64_t bytes = TYPES[given->type].bits / 8, *shape = given->shape;
    *array = (struct strided_array){given->data, given->device == FDK_HOST ? ARRAY_ON_HOST : given->device,
                                    given->stream, .element_bytes = (size_t)bytes};
    /* Along an axis of length 1 the stride means nothing, and array libraries leave anything there. */
    const int64_t packed[3] = {bytes * shape[2] * shape[1], bytes * shape[2], bytes};
    for (int axis = 0; axis < 3; axis++) {
        array->shape[axis] = (int)shape[axis];
        array->stride_bytes[axis] = shape[axis] > 1 ? given->stride_bytes[axis] : packed[axis];
    }
    if (array->device == ARRAY_ON_HOST)
        return true;
    if (array->stride_bytes[2] != bytes || array->stride_bytes[1] < packed[1])
        return REFUSE(error,
                      "on a GPU, the elements of a row must be adjacent and rows must follow each other; "
                      "pass a contiguous copy");
    /* Awaited here, since the handle of a per-thread stream means another stream on the library's threads. */
    return device_array_check(array, error) && device_array_await(array, error);
}

static bool check_image_limits(const fdk_array *given, struct error *error)
{
    const int64_t *shape = given->shape;
    return (shape[0] <= IMAGE_MOST_PAGES && shape[1] <= IMAGE_LONGEST_SIDE &&
            shape[2] <= IMAGE_LONGEST_SIDE && shape[1] * shape[2] <= IMAGE_MOST_PIXELS) ||
           REFUSE(error, "it is %s, but there can be at most %d images of %d pixels, and %d along a side",
                  describe(given).text, IMAGE_MOST_PAGES, IMAGE_MOST_PIXELS, IMAGE_LONGEST_SIDE);
}

bool array_of_images(const fdk_array *given, const char *name, struct image_array *images,
                     struct error *error)
{
    if (!check_elements(given, error) || !check_image_limits(given, error) ||
        !translate(given, &images->array, error))
        return WITHIN(error, "%s", name);
    images->type = TYPES[given->type];
    images->is_byte_swapped = given->is_byte_swapped;
    images->name = name;
    images->cache = NULL;
    return true;
}

fdk_array array_wanted_for(const int shape[3], enum voxel_type type)
{
    static const fdk_type types[] = {[VOXEL_FLOAT32] = FDK_FLOAT32,
                                     [VOXEL_UINT16] = FDK_UINT16,
                                     [VOXEL_UINT8] = FDK_UINT8,
                                     [VOXEL_INT16] = FDK_INT16};
    return fdk_host_array(NULL, types[type], shape[0], shape[1], shape[2]);
}

static uint64_t step_bytes(const struct strided_array *array, int axis)
{
    const int64_t stride = array->stride_bytes[axis];
    return stride < 0 ? -(uint64_t)stride : (uint64_t)stride;
}

/* From the first element along an axis to the last. */
static uint64_t reach_bytes(const struct strided_array *array, int axis)
{
    return size_times(step_bytes(array, axis), (uint64_t)array->shape[axis] - 1);
}

/* No two elements overlap if each step clears all that the axes with steps no longer than its own span. Every
 * slice or transpose of a packed array passes this. */
static bool has_distinct_elements(const struct strided_array *array)
{
    for (int axis = 0; axis < 3; axis++) {
        uint64_t inner_bytes = array->element_bytes;
        for (int other = 0; other < 3; other++)
            if (other != axis && step_bytes(array, other) <= step_bytes(array, axis))
                inner_bytes = size_add(inner_bytes, reach_bytes(array, other));
        if (array->shape[axis] > 1 && step_bytes(array, axis) < inner_bytes)
            return false;
    }
    return true;
}

struct address_range {
    uint64_t first, end;
};

static struct address_range addresses_of(const struct strided_array *array)
{
    struct address_range range = {(uintptr_t)array->data, (uintptr_t)array->data + array->element_bytes};
    for (int axis = 0; axis < 3; axis++)
        if (array->stride_bytes[axis] < 0)
            range.first = size_less(range.first, reach_bytes(array, axis));
        else
            range.end = size_add(range.end, reach_bytes(array, axis));
    return range;
}

/* CUDA gives the host and all GPUs one address space, so the devices need no comparing. */
static bool are_apart(const struct strided_array *one, const struct strided_array *other)
{
    const struct address_range a = addresses_of(one), b = addresses_of(other);
    return a.end <= b.first || b.end <= a.first;
}

bool array_check_apart(const struct strided_array *result, const char *name, const struct image_array *images,
                       struct error *error)
{
    return are_apart(result, &images->array) ||
           REFUSE(error, "%s overlaps %s; give it memory of its own", name, images->name);
}

static bool translate_result(const fdk_array *given, struct strided_array *result, struct error *error)
{
    return (!given->is_byte_swapped || REFUSE(error, "a result must be in the machine's byte order")) &&
           translate(given, result, error) &&
           (has_distinct_elements(result) || REFUSE(error, "its strides let elements overlap each other"));
}

bool array_of_result(const fdk_array *given, const fdk_array *wanted, const char *name,
                     struct strided_array *result, struct error *error)
{
    const bool is_alike =
        given->type == wanted->type && memcmp(given->shape, wanted->shape, sizeof given->shape) == 0;
    return (check_elements(given, error) &&
            (is_alike ||
             REFUSE(error, "it is %s, but the result is %s", describe(given).text, describe(wanted).text)) &&
            translate_result(given, result, error)) ||
           WITHIN(error, "%s", name);
}

bool array_check_image_shape(const int64_t shape[3], struct error *error)
{
    char element;
    const fdk_array array = fdk_host_array(&element, FDK_FLOAT32, shape[0], shape[1], shape[2]);
    return check_elements(&array, error) && check_image_limits(&array, error);
}

static bool check_shape(const fdk_array *given, const fdk_array *wanted, struct error *error)
{
    return check_elements(given, error) &&
           (memcmp(given->shape, wanted->shape, sizeof given->shape) == 0 ||
            REFUSE(error, "it is %s, but the projector was made for %" PRId64 " x %" PRId64 " x %" PRId64,
                   describe(given).text, wanted->shape[0], wanted->shape[1], wanted->shape[2]));
}

bool array_of_input(const fdk_array *given, const fdk_array *wanted, const char *name,
                    struct image_array *images, struct error *error)
{
    return (check_shape(given, wanted, error) || WITHIN(error, "%s", name)) &&
           array_of_images(given, name, images, error);
}
