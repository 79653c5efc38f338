/* Replaces the CUDA back end in a copy of the program. The CPU does the work, but a volume of a certain width
 * causes a fault, after which, as with CUDA, every call of the process fails.
 *
 * There is one GPU, unless FDK_GPU_SPEEDS has a digit for each: its nominal speed. One of speed 9 does not
 * open. */
#include "kernels/backend.h"
#include "tests/faults/widths.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* This file in the working folder makes the GPU fail in new processes too. */
static const char GONE_PATH[] = "gpu-is-gone";

static _Atomic bool is_lost;

static bool is_working(struct error *error)
{
    return (!is_lost && access(GONE_PATH, F_OK) != 0) || FAIL(error, "an illegal memory access");
}

static const char *speeds = "1";

static bool count_gpus(int *count, struct error *error)
{
    (void)error;
    *count = (int)strlen(speeds);
    return true;
}

static double nominal_speed(int ordinal)
{
    return speeds[ordinal] - '0';
}

static bool open_gpu(int ordinal, struct device **device, struct device_info *info, struct error *error)
{
    if (nominal_speed(ordinal) == 9)
        return FAIL(error, "the device is busy");
    return is_working(error) && backend_cpu()->open(ordinal, device, info, error);
}

static bool keep_buffers(struct device *device, bool keeps, struct device_info *info, struct error *error)
{
    (void)device, (void)keeps, (void)info;
    return is_working(error);
}

static bool configure(struct device *device, const struct device_setup *setup, struct error *error)
{
    const int width = setup->parameters->grid.size[0];
    FILE *mark = width == FATAL_WIDTH ? fopen(GONE_PATH, "we") : NULL;
    if (mark)
        fclose(mark);
    if (width == FAULTING_WIDTH)
        is_lost = true;
    return is_working(error) && backend_cpu()->configure(device, setup, error);
}

/* As on a real GPU, texels of neighbouring slices take much more memory. */
static uint64_t bytes_needed(const struct device_setup *setup)
{
    return size_add(backend_cpu()->bytes_needed(setup),
                    setup->parameters->layout.kind == TEXEL_SLICES ? 100 * MIB : 0);
}

static bool identify(int ordinal, struct device_uuid *uuid)
{
    *uuid = (struct device_uuid){{(unsigned char)(ordinal + 1)}};
    return true;
}

static struct backend table;

__attribute__((constructor)) static void fill_table(void)
{
    const char *given = getenv("FDK_GPU_SPEEDS");
    speeds = given ? given : speeds;
    table = *backend_cpu();
    table.count_devices = count_gpus;
    table.nominal_speed = nominal_speed;
    table.name = "gpu";
    table.identify = identify;
    table.open = open_gpu;
    table.keep_buffers = keep_buffers;
    table.bytes_needed = bytes_needed;
    table.configure = configure;
}

const struct backend *failing_backend(void) __asm__("__wrap_backend_cuda");

const struct backend *failing_backend(void)
{
    return &table;
}
