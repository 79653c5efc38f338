/* Reads and writes a caller's array, wherever it lies. */
#ifndef FDK_ENGINE_ARRAY_H
#define FDK_ENGINE_ARRAY_H

#include "engine/source.h"

/* Copies rows of one image into packed host memory. */
bool array_read_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                     struct error *error);

/* The array must have the volume's shape and the width of its voxels, and outlive the sink. */
struct sink array_sink(struct strided_array *volume);

#endif
