/* Checks the arrays of the public interface, and translates them for the engine. */
#ifndef FDK_API_ARRAYS_H
#define FDK_API_ARRAYS_H

#include "core/encoding.h"
#include "include/fdkrecon.h"
#include "scan/array_source.h"

/* `name` is for messages, and must outlive the result. */
bool array_of_images(const fdk_array *given, const char *name, struct image_array *images,
                     struct error *error);

/* A packed array without data. */
fdk_array array_wanted_for(const int shape[3], enum voxel_type type);

/* Refuses an array of another shape or type than `wanted`, or one whose elements may overlap each other. */
bool array_of_result(const fdk_array *given, const fdk_array *wanted, const char *name,
                     struct strided_array *result, struct error *error);

/* Refuses a result that may share memory with the images, which are still read while it is written. */
bool array_check_apart(const struct strided_array *result, const char *name, const struct image_array *images,
                       struct error *error);

/* For the projector. Its input may have any type, but must have the shape of `wanted`. */
bool array_check_image_shape(const int64_t shape[3], struct error *error);
bool array_of_input(const fdk_array *given, const fdk_array *wanted, const char *name,
                    struct image_array *images, struct error *error);

#endif
