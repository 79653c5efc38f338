/* Each call of the CUDA runtime fails in turn. The linker's --wrap puts these functions between
 * the back end and the runtime; CMakeLists.txt takes their names from this file. */
#include "job/prepare.h"
#include "os/clock.h"
#include "tests/engine/trial.h"
#include "tests/support/gpu.h"

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */

enum { HANG_SECONDS = 60 };
static const cudaError_t FAILURE = cudaErrorLaunchFailure;

static struct {
    int target; /* from 1 */
    bool is_persistent;
    _Atomic int calls, live_resources;
    const char *_Atomic injected;
} injection;

static bool injects_fault(const char *name)
{
    const int call = ++injection.calls;
    if (call == injection.target)
        injection.injected = name;
    return call == injection.target || (injection.is_persistent && call > injection.target);
}

/* A name may be a macro for a later version of the function. */
#define WRAP(name, parameters, ...) WRAP_AS(name, parameters, __VA_ARGS__)
#define WRAP_AS(name, parameters, ...)                                                                       \
    cudaError_t __real_##name parameters, __wrap_##name parameters;                                          \
    cudaError_t __wrap_##name parameters                                                                     \
    {                                                                                                        \
        cudaError_t(*const real) parameters = __real_##name;                                                 \
        const bool fails = injects_fault(#name);                                                             \
        __VA_ARGS__                                                                                          \
    }

/* A call that fails does nothing, except that a failed wait has still waited, and a failed release has still
 * released. */
#define DOES(name, parameters, arguments) WRAP(name, parameters, return fails ? FAILURE : real arguments;)
#define ACQUIRES(name, parameters, arguments)                                                                \
    WRAP(name, parameters, const cudaError_t status = fails ? FAILURE : real arguments;                      \
         injection.live_resources += status == cudaSuccess; return status;)
#define WAITS(name, parameters, arguments)                                                                   \
    WRAP(name, parameters, const cudaError_t status = real arguments; return fails ? FAILURE : status;)
#define FREES(name, type)                                                                                    \
    WRAP(name, (type item), const cudaError_t status = real(item);                                           \
         injection.live_resources -= item && status == cudaSuccess; return fails ? FAILURE : status;)

/* clang-format off */
DOES(cudaGetDeviceCount, (int *count), (count))
DOES(cudaGetDeviceProperties, (struct cudaDeviceProp *card, int ordinal), (card, ordinal))
DOES(cudaSetDevice, (int ordinal), (ordinal))
DOES(cudaMemGetInfo, (size_t *free_bytes, size_t *total_bytes), (free_bytes, total_bytes))
DOES(cudaFuncSetAttribute, (const void *kernel, enum cudaFuncAttribute name, int value), (kernel, name, value))
DOES(cudaLaunchKernel, (const void *kernel, dim3 grid, dim3 block, void **values, size_t bytes, cudaStream_t stream),
     (kernel, grid, block, values, bytes, stream))
DOES(cudaMemcpyAsync, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream),
     (to, from, bytes, kind, stream))
DOES(cudaMemsetAsync, (void *memory, int value, size_t bytes, cudaStream_t stream), (memory, value, bytes, stream))
DOES(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream))
DOES(cudaEventElapsedTime, (float *ms, cudaEvent_t start, cudaEvent_t end), (ms, start, end))
ACQUIRES(cudaMalloc, (void **memory, size_t bytes), (memory, bytes))
ACQUIRES(cudaMalloc3DArray, (cudaArray_t *array, const struct cudaChannelFormatDesc *format, struct cudaExtent extent,
      unsigned flags), (array, format, extent, flags))
ACQUIRES(cudaHostRegister, (void *memory, size_t bytes, unsigned flags), (memory, bytes, flags))
ACQUIRES(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), (stream, flags))
ACQUIRES(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), (event, flags))
ACQUIRES(cudaCreateSurfaceObject, (cudaSurfaceObject_t *surface, const struct cudaResourceDesc *array), (surface, array))
ACQUIRES(cudaCreateTextureObject, (cudaTextureObject_t *texture, const struct cudaResourceDesc *array,
      const struct cudaTextureDesc *sampling, const struct cudaResourceViewDesc *view), (texture, array, sampling, view))
WAITS(cudaStreamSynchronize, (cudaStream_t stream), (stream))
WAITS(cudaEventSynchronize, (cudaEvent_t event), (event))
FREES(cudaFree, void *)
FREES(cudaFreeArray, cudaArray_t)
FREES(cudaHostUnregister, void *)
FREES(cudaStreamDestroy, cudaStream_t)
FREES(cudaEventDestroy, cudaEvent_t)
FREES(cudaDestroySurfaceObject, cudaSurfaceObject_t)
FREES(cudaDestroyTextureObject, cudaTextureObject_t)
/* clang-format on */

/* NOLINTEND(bugprone-macro-parentheses) */

static void set_injection(int target, bool is_persistent)
{
    alarm(HANG_SECONDS);
    injection.target = target;
    injection.is_persistent = is_persistent;
    injection.calls = injection.live_resources = 0;
    injection.injected = NULL;
}

/* What a batch and `fdkrecon devices --bandwidth` ask of a device. */
static bool make_other_calls(struct trial *trial, struct error *error)
{
    struct worker_device *gpu = &trial->job.resources.devices.entries[0];
    struct link_rate rate;
    return gpu->backend->keep_buffers(gpu->device, false, &gpu->info, error) &&
           link_measure(gpu, 1, true, 4096, 1e-9, &rate, error);
}

static void check_outcome(bool ok, const struct error *error, const struct trial *trial,
                          const struct trial *wanted, int workers)
{
    const char *name = injection.injected ? injection.injected : "nothing";
    if (ok) {
        assert_same_bits(trial, wanted, name);
        assert_int_equal(trial->job.resources.devices.entries[0].ordinal, 0);
        return;
    }
    require(strstr(error->message, cudaGetErrorString(FAILURE)), "%s failed, but the error is: %s", name,
            error->message);
    /* If the GPUs cannot be counted, the requested one is reported as absent. */
    if (strcmp(name, "cudaGetDeviceCount") == 0)
        return;
    require(error->kind == ERROR_FAILED && (workers == 1 || injection.is_persistent),
            "%s failed once for %d workers, which gave error kind %d: %s", name, workers, error->kind,
            error->message);
}

static void sweep(int workers, bool is_persistent)
{
    trial_simulate(
        "simulation.detector=[40,40] geometry.pixel_mm=1.6 volume.size=[24,24,8] volume.voxel_mm=1 "
        "projections.count=8 compute.threads=2 compute.slabs=2");
    trial_keep_settings("output.water_per_mm=0.02"); /* for the kernel that converts */
    const struct path devices = workers_setting("0", workers);
    set_injection(0, false);
    struct trial *wanted = trial_run(trial_prepare("%s", devices.text));
    const double start_seconds = clock_seconds();
    int target = 0, tolerated = 0;
    do {
        set_injection(++target, is_persistent);
        struct error error;
        struct trial *trial = trial_create(devices.text);
        const bool ok = job_prepare(&trial->config, &trial->observer, &trial->job, &error) &&
                        (workers > 1 || make_other_calls(trial, &error)) && trial_try_run(trial, &error);
        check_outcome(ok, &error, trial, wanted, workers);
        trial_free(trial);
        require(injection.live_resources == 0, "%d things are still held after call %d, %s, failed",
                injection.live_resources, target, injection.injected);
        tolerated += ok && injection.injected;
    } while (injection.injected);
    printf("%d faults, %d tolerated; %.1f s\n", target - 1, tolerated, clock_seconds() - start_seconds);
    assert_true(target > 100 && tolerated > 0);
    set_injection(0, false);
    trial_free(wanted);
}

static void one_call_fails(void **state)
{
    (void)state;
    sweep(1, false);
}

static void the_gpu_is_lost(void **state)
{
    (void)state;
    sweep(1, true);
}

static void another_worker_takes_over(void **state)
{
    (void)state;
    sweep(2, false);
}

int main(void)
{
    if (!gpu_is_present())
        return EXIT_SKIPPED;
    setvbuf(stdout, NULL, _IOLBF, 0);
    const struct CMUnitTest tests[] = {
        scratch_test(one_call_fails),
        scratch_test(the_gpu_is_lost),
        scratch_test(another_worker_takes_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
