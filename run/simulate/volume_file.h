/* simulation.volume: a volume file that takes the place of the phantom. It is read slice by slice, so it may
 * be larger than memory. */
#ifndef FDK_RUN_SIMULATE_VOLUME_FILE_H
#define FDK_RUN_SIMULATE_VOLUME_FILE_H

#include "engine/ray_operator.h"
#include "io/volume/reader.h"

struct volume_file {
    const char *path;
    struct volume_reader *reader;
    struct grid grid;
    struct source source; /* of slices, as attenuation in 1/mm; it refuses values that are not finite */

    /* Of a sequential file. Neighbouring slabs share a slice, and reading that again would be a step back. */
    float *last_slice;
    int last_index;
};

/* Refuses a file that does not say how large its voxels are, or what its numbers mean. The result must stay
 * in place, and be closed whether or not this succeeds. */
bool volume_file_open(const char *path, const struct observer *observer, struct volume_file *volume,
                      struct error *error);
void volume_file_close(struct volume_file *volume);

/* Whether that is the file or the folder that was opened, under whatever name. */
bool volume_file_is_at(const struct volume_file *volume, const char *path);

/* Gives each view's line integrals to the sink, in any order. The problem needs no grid. */
bool volume_file_project(const struct volume_file *volume, struct ray_problem problem,
                         const struct compute_config *compute, const struct sink *sink,
                         struct sink_cost sink_cost, const struct observer *observer, struct error *error);

/* Adds to slice z of another grid the file's mean over each voxel, with the file's own voxels taken as
 * uniform boxes. `lines` has the x to be filled for each y. It allocates volume_file_slice_bytes(). */
bool volume_file_resample(const struct volume_file *volume, const struct grid *grid, int z,
                          const struct span *lines, float *voxels, struct error *error);

static inline uint64_t volume_file_slice_bytes(const struct volume_file *volume)
{
    return grid_slice_bytes(&volume->grid) + volume->source.cost.scratch_bytes;
}

#endif
