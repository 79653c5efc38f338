/* Reads and writes a caller's array, wherever it lies. */
#ifndef FDK_ENGINE_ARRAY_H
#define FDK_ENGINE_ARRAY_H

#include "core/encoding.h"
#include "core/observer.h"
#include "core/pool.h"
#include "engine/source.h"

/* Copies rows of one image into packed host memory. */
bool array_read_rows(const struct strided_array *array, int image, struct span rows, void *packed,
                     struct error *error);

/* The array must have the volume's shape and the width of its voxels, and outlive the sink. */
struct sink array_sink(struct strided_array *volume);

enum array_role { ARRAY_PROJECTIONS, ARRAY_FLATS, ARRAY_DARKS, ARRAY_VOLUME };

/* Has the caller provide the arrays for results, once their shapes and types are known. `supply` is NULL if
 * the results go only to files. */
struct array_supplier {
    bool (*supply)(void *context, enum array_role role, const int shape[3], enum voxel_type type,
                   struct strided_array *array, struct error *error);
    void *context;
};

bool array_supply_volume(const struct array_supplier *supplier, const struct grid *grid, enum voxel_type type,
                         struct strided_array *array, struct error *error);
bool array_supply_images(const struct array_supplier *supplier, enum array_role role, const int shape[3],
                         enum sample_type type, struct strided_array *array, struct error *error);

/* Copies all images of a source into an array from the supplier. */
bool array_supply_copy(const struct array_supplier *supplier, enum array_role role,
                       const struct source *source, struct pool *pool, const struct observer *observer,
                       struct error *error);

#endif
