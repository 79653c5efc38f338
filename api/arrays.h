/* Checks the arrays of the public interface, and translates them for the engine. */
#ifndef FDK_API_ARRAYS_H
#define FDK_API_ARRAYS_H

#include "core/encoding.h"
#include "include/fdkrecon.h"
#include "scan/array_source.h"

/* `name` is for messages, and must outlive the result. */
bool array_of_images(const fdk_array *given, const char *name, struct image_array *images,
                     struct error *error);

/* A packed array without data, of the shape and type that a volume needs. */
fdk_array array_wanted_for(const struct grid *grid, enum voxel_type type);

/* Refuses an array of another shape or type than `wanted`, or one whose voxels may overlap each other. */
bool array_of_volume(const fdk_array *given, const fdk_array *wanted, struct strided_array *volume,
                     struct error *error);

/* Refuses a volume that may share memory with the images, which are still read while slices are written. */
bool array_check_apart(const struct strided_array *volume, const struct image_array *images,
                       struct error *error);

#endif
