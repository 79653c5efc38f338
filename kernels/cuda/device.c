#include "kernels/cuda/device.h"

#include "core/text.h"
#include "kernels/cuda/launch.h"
#include "os/clock.h"
#include "os/library.h"
#include "os/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A multiprocessor fetches four texels a clock, so this takes about 70 ms at 1 GHz, whatever the card's size.
 */
static const uint64_t FETCHES_PER_MULTIPROCESSOR = (uint64_t)1 << 28;

/* The first driver of each major version of CUDA, which serves all its minor versions. */
static struct short_text driver_needed(void)
{
    enum { MAJOR = CUDART_VERSION / 1000 };
    struct short_text words = {""};
    if (MAJOR <= 13)
        text_append(words.text, sizeof words.text, "driver %d or later",
                    MAJOR == 13   ? 580
                    : MAJOR == 12 ? 525
                                  : 450);
    else
        text_append(words.text, sizeof words.text, "a driver for CUDA %d", MAJOR);
    return words;
}

/* For faults of the machine's set-up, to follow CUDA's own words. */
static const char *cure_of(cudaError_t status)
{
    switch (status) {
    case cudaErrorSystemDriverMismatch:
        return "; the driver was probably updated, so restart the machine";
    case cudaErrorStubLibrary:
        return "; take the toolkit's stubs folder out of LD_LIBRARY_PATH";
    case cudaErrorCompatNotSupportedOnDevice:
        return "; take the compat folder out of the library path, or update the driver";
    case cudaErrorSystemNotReady:
        return "; start nvidia-fabricmanager";
    case cudaErrorDevicesUnavailable:
        return "; another process may hold the card alone, so see nvidia-smi";
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorCallRequiresNewerDriver:
        return "; update the driver";
    default:
        return "";
    }
}

bool cuda_check(cudaError_t status, const char *action, struct error *error)
{
    if (status == cudaErrorMemoryAllocation)
        return FAIL(error, "out of device memory while %s; free the card or lower compute.device_memory_mb",
                    action);
    return status == cudaSuccess ||
           FAIL(error, "CUDA failed while %s: %s%s", action, cudaGetErrorString(status), cure_of(status));
}

/* The few functions that only the driver's own API has. Each is NULL where it is missing. They return 0 for
 * success. */
static struct {
    int (*get_context)(void **context);
    int (*set_context)(void *context);
    int (*get_device)(int *handle, int ordinal);
    int (*get_uuid)(struct device_uuid *uuid, int handle);
} driver;

static void find_driver_functions(void)
{
    void *library = library_open("libcuda.so.1", LIBRARY_PRIVATE);
    if (!library)
        return;
    library_find(library, "cuCtxGetCurrent", &driver.get_context);
    library_find(library, "cuCtxSetCurrent", &driver.set_context);
    library_find(library, "cuDeviceGet", &driver.get_device);
    library_find(library, "cuDeviceGetUuid_v2", &driver.get_uuid);
}

static void load_driver(void)
{
    static struct once once;
    run_once(&once, find_driver_functions);
}

/* This saves the thread's context, not its device's ordinal. A thread without a context reports device 0, and
 * going back to that with cudaSetDevice() would create a context on a GPU that nobody has asked for. */
bool cuda_enter(int ordinal, struct cuda_scope *scope, struct error *error)
{
    load_driver();
    if (!driver.get_context || driver.get_context(&scope->callers_context) != 0)
        scope->callers_context = NULL;
    return cuda_check(cudaSetDevice(ordinal), "selecting the device", error);
}

bool cuda_leave(const struct cuda_scope *scope, bool ok)
{
    if (driver.set_context)
        driver.set_context(scope->callers_context);
    return ok;
}

bool cuda_count_devices(int *count, struct error *error)
{
    const cudaError_t status = cudaGetDeviceCount(count);
    if (status == cudaSuccess && *count > 0)
        return true;
    *count = 0;
    int version = 0;
    cudaDriverGetVersion(&version);
    if (version == 0 && !cure_of(status)[0])
        return FAIL(error,
                    "no NVIDIA driver is installed (a GPU needs %s, and a container needs it passed in)",
                    driver_needed().text);
    if (status == cudaErrorInsufficientDriver)
        return FAIL(error,
                    "the NVIDIA driver supports CUDA %d.%d, but this build needs %d; install %s, or build "
                    "with an older toolkit",
                    version / 1000, version % 1000 / 10, CUDART_VERSION / 1000, driver_needed().text);
    if (status == cudaSuccess || status == cudaErrorNoDevice)
        return FAIL(error, "the NVIDIA driver shows no GPU (CUDA_VISIBLE_DEVICES may hide them)");
    if (cure_of(status)[0])
        return cuda_check(status, "looking for GPUs", error);
    return FAIL(error,
                "the NVIDIA driver does not start (%s); see whether nvidia-smi works, or restart the machine",
                cudaGetErrorString(status));
}

/* The driver's cuDeviceGetUuid_v2 (CUDA 11.4 and later) is documented to tell the MIG instances of one card
 * apart, which the runtime's properties are not. */
static bool identify_by_driver(int ordinal, struct device_uuid *uuid)
{
    load_driver();
    int handle = 0;
    return driver.get_device && driver.get_uuid && driver.get_device(&handle, ordinal) == 0 &&
           driver.get_uuid(uuid, handle) == 0;
}

bool cuda_identify(int ordinal, struct device_uuid *uuid)
{
    struct cudaDeviceProp card;
    if (identify_by_driver(ordinal, uuid))
        return true;
    if (cudaGetDeviceProperties(&card, ordinal) != cudaSuccess)
        return false;
    memcpy(uuid->bytes, card.uuid.bytes, sizeof uuid->bytes);
    return true;
}

/* The texture units set the pace, and each multiprocessor has the same number of them since Volta. */
double cuda_nominal_speed(int ordinal)
{
    int multiprocessors = 0, clock_khz = 0;
    cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, ordinal);
    cudaDeviceGetAttribute(&clock_khz, cudaDevAttrClockRate, ordinal);
    return (double)multiprocessors * clock_khz;
}

static bool refuse_card(const struct cudaDeviceProp *card, struct error *error)
{
    const int architecture = 10 * card->major + card->minor;
    const char *toolkit = architecture < 75 ? "CUDA 12" : "a toolkit that knows the card";
    if (architecture < 50)
        return FAIL(error, "the %s (compute capability %d.%d) is too old; it takes a card of 5.0 or later",
                    card->name, card->major, card->minor);
    return FAIL(error,
                "this build has no code for the %s (compute capability %d.%d); build with %s and "
                "-DCMAKE_CUDA_ARCHITECTURES=%d",
                card->name, card->major, card->minor, toolkit, architecture);
}

/* As nvidia-smi prints it. Ordinals and names do not tell which of a node's cards a job had. */
static void append_uuid(const struct cudaDeviceProp *card, struct device_info *info)
{
    text_append(info->details, sizeof info->details, ", GPU");
    for (int i = 0; i < COUNT_OF(card->uuid.bytes); i++)
        text_append(info->details, sizeof info->details, "%s%02x", i <= 10 && i % 2 == 0 && i != 2 ? "-" : "",
                    (unsigned char)card->uuid.bytes[i]);
}

static bool describe(int ordinal, struct device_info *info, struct error *error)
{
    struct cudaDeviceProp card;
    size_t free_bytes = 0, total_bytes = 0;
    if (!cuda_check(cudaGetDeviceProperties(&card, ordinal), "querying the device", error))
        return false;
    const int shared_bytes = int_max((int)card.sharedMemPerBlock, (int)card.sharedMemPerBlockOptin);
    const cudaError_t probe = load_kernels(shared_bytes);
    if (probe == cudaErrorNoKernelImageForDevice || probe == cudaErrorInvalidDeviceFunction)
        return refuse_card(&card, error);
    if (!cuda_check(probe, "loading the kernels", error) ||
        !cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "querying the device", error))
        return false;

    /* The texture is written as a surface, so both sets of limits hold. */
    const int *texture = card.maxTexture2DLayered, *surface = card.maxSurface2DLayered;
    *info = (struct device_info){
        .total_bytes = total_bytes,
        .free_bytes = free_bytes,
        .limits = {int_min(texture[0], surface[0]), int_min(texture[1], surface[1]),
                   int_min(texture[2], surface[2]), int_min(card.maxGridSize[1], card.maxGridSize[2]),
                   FETCHES_PER_MULTIPROCESSOR * (uint64_t)card.multiProcessorCount, shared_bytes}};
    snprintf(info->name, sizeof info->name, "%s", card.name);
    snprintf(info->details, sizeof info->details,
             "compute capability %d.%d, %d multiprocessors, PCI %04x:%02x:%02x", card.major, card.minor,
             card.multiProcessorCount, card.pciDomainID, card.pciBusID, card.pciDeviceID);
    append_uuid(&card, info);
    return true;
}

bool cuda_open(int ordinal, struct device **result, struct device_info *info, struct error *error)
{
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return OUT_OF_MEMORY(error, "a GPU worker");
    device->ordinal = ordinal;
    struct cuda_scope scope;
    const bool ok = cuda_enter(ordinal, &scope, error) && describe(ordinal, info, error) &&
                    cuda_check(cudaStreamCreateWithFlags(&device->stream, cudaStreamNonBlocking),
                               "creating streams", error);
    if (ok)
        *result = device;
    else
        free(device);
    return cuda_leave(&scope, ok);
}

static void free_texture(struct device *device)
{
    if (device->texture.array)
        cudaFreeArray(device->texture.array);
    device->texture = (struct texture_memory){0};
}

static void free_memory(struct device *device)
{
    free_texture(device);
    if (device->memory)
        cudaFree(device->memory);
    device->memory = NULL;
    device->memory_bytes = 0;
}

bool cuda_reserve_memory(struct device *device, uint64_t bytes, struct error *error)
{
    if (device->memory && device->memory_bytes == bytes)
        return true;
    free_memory(device);
    void *memory = NULL;
    if (!cuda_check(cudaMalloc(&memory, bytes), "allocating the slabs", error))
        return false;
    device->memory = memory;
    device->memory_bytes = bytes;
    return true;
}

bool cuda_take_texture(struct device *device, struct texture_memory *texture, struct error *error)
{
    const struct texture_memory *kept = &device->texture;
    if (kept->array && kept->format.x == texture->format.x && kept->extent.width == texture->extent.width &&
        kept->extent.height == texture->extent.height && kept->extent.depth == texture->extent.depth) {
        texture->array = kept->array;
        device->texture = (struct texture_memory){0};
        return true;
    }
    free_texture(device);
    return cuda_check(cudaMalloc3DArray(&texture->array, &texture->format, texture->extent,
                                        cudaArrayLayered | cudaArraySurfaceLoadStore),
                      "creating the texture", error);
}

void cuda_return_texture(struct device *device, const struct texture_memory *texture)
{
    free_texture(device);
    device->texture = *texture;
}

void cuda_return_memory(struct device *device)
{
    if (!device->keeps_buffers)
        free_memory(device);
}

/* After a fault in a kernel, every CUDA call in this process fails, and waiting for a stream shows that. */
bool cuda_keep_buffers(struct device *device, bool keeps, struct device_info *info, struct error *error)
{
    static const char action[] = "preparing for the next scan";
    size_t free_bytes = 0, total_bytes = 0;
    device->keeps_buffers = keeps;
    struct cuda_scope scope;
    bool ok = cuda_enter(device->ordinal, &scope, error);
    if (ok)
        cuda_return_memory(device);
    ok = ok && cuda_check(cudaStreamSynchronize(device->stream), action, error) &&
         cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), action, error);
    if (ok) {
        info->free_bytes = free_bytes;
        info->kept_bytes = device->memory_bytes + device->texture.bytes;
    }
    return cuda_leave(&scope, ok);
}

void cuda_close(struct device *device)
{
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->ordinal, &scope, &ignored);
    free_memory(device);
    cudaStreamDestroy(device->stream);
    cuda_leave(&scope, true);
    free(device);
}

bool cuda_pin(struct device *device, void *memory, uint64_t bytes)
{
    struct cuda_scope scope;
    struct error ignored;
    return cuda_leave(&scope, cuda_enter(device->ordinal, &scope, &ignored) &&
                                  cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess);
}

void cuda_unpin(struct device *device, void *memory)
{
    struct cuda_scope scope;
    struct error ignored;
    cuda_enter(device->ordinal, &scope, &ignored);
    cudaHostUnregister(memory);
    cuda_leave(&scope, true);
}

/* With cudaMemcpyDefault the driver tells host from device memory by the address. */
static cudaError_t queue_copy(char *buffer, const struct copy_piece *piece, bool is_inwards,
                              cudaStream_t stream)
{
    char *inside = buffer + piece->offset_bytes;
    char *to = is_inwards ? inside : piece->memory, *from = is_inwards ? piece->memory : inside;
    if (piece->rows == 1 || piece->pitch_bytes == piece->row_bytes)
        return cudaMemcpyAsync(to, from, piece->row_bytes * piece->rows, cudaMemcpyDefault, stream);
    return cudaMemcpy2DAsync(to, is_inwards ? piece->row_bytes : piece->pitch_bytes, from,
                             is_inwards ? piece->pitch_bytes : piece->row_bytes, piece->row_bytes,
                             piece->rows, cudaMemcpyDefault, stream);
}

/* A copy engine moves large pieces as fast as a kernel does, and beside the other kernels. The pieces of one
 * call are alike, and lie in one array. */
static bool suits_one_launch(const struct copy_piece *pieces, int count)
{
    struct cudaPointerAttributes attributes;
    return count > 1 && pieces->row_bytes * pieces->rows < MIB &&
           cudaPointerGetAttributes(&attributes, pieces->memory) == cudaSuccess &&
           attributes.type == cudaMemoryTypeDevice;
}

bool cuda_copy(char *buffer, const struct copy_piece *pieces, int count, bool is_inwards, cudaStream_t stream,
               struct error *error)
{
    cudaError_t status = cudaSuccess;
    const bool is_launched = suits_one_launch(pieces, count);
    for (int i = 0; !status && i < count; i += is_launched ? LAUNCH_PIECES : 1)
        status = is_launched ? launch_copy_pieces(buffer, pieces + i, int_min(count - i, LAUNCH_PIECES),
                                                  is_inwards, stream)
                             : queue_copy(buffer, &pieces[i], is_inwards, stream);
    /* Even after a failure, no piece may be under way when the caller gets its memory back. */
    const cudaError_t waited = cudaStreamSynchronize(stream);
    return cuda_check(status ? status : waited, "copying data", error);
}

static bool copy_once(const struct link_trial *trial, void *scratch, cudaStream_t stream, struct error *error)
{
    const struct copy_piece piece = copy_piece_of(0, trial->host, trial->bytes);
    return cuda_copy(scratch, &piece, 1, trial->to_device, stream, error);
}

bool cuda_measure_link(struct device *device, const struct link_trial *trial, double *bytes_per_s,
                       struct error *error)
{
    static const char action[] = "measuring the link";
    void *scratch = NULL;
    cudaStream_t stream = NULL;
    struct cuda_scope scope;
    bool ok = cuda_enter(device->ordinal, &scope, error) &&
              cuda_check(cudaMalloc(&scratch, trial->bytes), action, error) &&
              cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), action, error) &&
              cuda_check(cudaMemsetAsync(scratch, 1, trial->bytes, stream), action, error) &&
              copy_once(trial, scratch, stream, error);
    const double start_seconds = clock_seconds();
    double seconds = 0;
    for (int copies = 1; ok && seconds < trial->seconds; copies++) {
        ok = copy_once(trial, scratch, stream, error);
        seconds = clock_seconds() - start_seconds;
        *bytes_per_s = (double)trial->bytes * copies / seconds;
    }
    if (stream)
        cudaStreamDestroy(stream);
    if (scratch)
        cudaFree(scratch);
    return cuda_leave(&scope, ok);
}
