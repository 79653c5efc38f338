/* The two TIFF forms of a volume: one stack, or a folder with a file for each slice. */
#include "core/text.h"
#include "io/file.h"
#include "io/tiff_stack.h"
#include "io/volume_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLICE_PREFIX "slice_"
#define SLICE_ENDING ".tif"
enum { SLICE_DIGITS = 5, DISK_BLOCK_BYTES = 4096 };

static struct tiff_stack_shape shape_of(const struct grid *grid, int pages)
{
    return (struct tiff_stack_shape){
        .columns = grid->size[0],
        .rows = grid->size[1],
        .pages = pages,
        .type = SAMPLE_FLOAT32,
        .voxel_mm = {grid->voxel_mm[0], grid->voxel_mm[1], grid->voxel_mm[2]},
        .value_unit = VOLUME_VALUE_UNIT,
    };
}

static uint64_t stack_bytes(const struct grid *grid)
{
    const struct tiff_stack_shape shape = shape_of(grid, grid->size[2]);
    return tiff_stack_file_bytes(&shape);
}

/* On SMB a lock bars writes through any other opening of the file, so the locked one is used. */
static bool begin_stack(struct volume_draft *draft, struct error *error)
{
    const struct tiff_stack_shape shape = shape_of(&draft->grid, draft->grid.size[2]);
    const int descriptor = fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);
    struct tiff_stack *stack = NULL;
    const bool ok = (descriptor >= 0 || FILE_ERROR(error, errno, "open", draft->path)) &&
                    tiff_stack_attach(descriptor, draft->path, &shape, &stack, error);
    draft->state = stack;
    return ok;
}

static bool write_stack(const struct volume_draft *draft, struct span slices, const float *voxels,
                        struct error *error)
{
    return tiff_stack_write(draft->state, slices, voxels, error);
}

static bool complete_stack(struct volume_draft *draft, struct error *error)
{
    return tiff_stack_close(draft->state, false, error);
}

static void abandon_stack(struct volume_draft *draft)
{
    tiff_stack_abandon(draft->state);
}

const struct volume_format tiff_stack_format = {
    .needed_bytes = stack_bytes,
    .write = write_stack,
    .begin = begin_stack,
    .complete = complete_stack,
    .abandon = abandon_stack,
};

static bool is_slice_name(const char *name)
{
    if (strncmp(name, SLICE_PREFIX, strlen(SLICE_PREFIX)) != 0)
        return false;
    const char *number = name + strlen(SLICE_PREFIX);
    const size_t digits = strspn(number, "0123456789");
    return digits >= SLICE_DIGITS && strcmp(number + digits, SLICE_ENDING) == 0;
}

static uint64_t slices_bytes(const struct grid *grid)
{
    const struct tiff_stack_shape shape = shape_of(grid, 1);
    const uint64_t blocks = size_add(tiff_stack_file_bytes(&shape), DISK_BLOCK_BYTES - 1) / DISK_BLOCK_BYTES;
    return size_times3(blocks, DISK_BLOCK_BYTES, (uint64_t)grid->size[2]);
}

/* Each file is synced here, by the thread that wrote it, so that the waits overlap. */
static bool write_slices(const struct volume_draft *draft, struct span slices, const float *voxels,
                         struct error *error)
{
    const struct tiff_stack_shape shape = shape_of(&draft->grid, 1);
    const int digits = int_max(SLICE_DIGITS, snprintf(NULL, 0, "%d", draft->grid.size[2] - 1));
    bool ok = true;
    for (int i = 0; ok && i < slices.count; i++) {
        char *path =
            text_format("%s/" SLICE_PREFIX "%0*d" SLICE_ENDING, draft->path, digits, slices.first + i);
        ok = (path || OUT_OF_MEMORY(error, "a path")) &&
             tiff_stack_save(path, &shape, voxels + (size_t)i * grid_slice_voxels(&draft->grid), true, error);
        free(path);
    }
    return ok;
}

const struct volume_format tiff_slices_format = {
    .owns_entry = is_slice_name,
    .needed_bytes = slices_bytes,
    .write = write_slices,
};
