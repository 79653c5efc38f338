/* The engine in a process that uses CUDA itself: the caller's arrays, stream and context. */
#include "os/clock.h"
#include "os/library.h"
#include "tests/engine/arrays.h"
#include "tests/engine/trial.h"
#include "tests/support/gpu.h"

#include <cuda_runtime_api.h>

static cudaStream_t stream;

static void *current_context(void)
{
    int (*get_context)(void **context) = NULL;
    void *driver = library_open("libcuda.so.1", LIBRARY_PRIVATE), *context = NULL;
    require(driver && library_find(driver, "cuCtxGetCurrent", &get_context), "no CUDA driver");
    assert_int_equal(get_context(&context), 0);
    return context;
}

static void reconstruct_something(void)
{
    trial_simulate("projections.count=8");
    trial_free(trial_run(trial_prepare("compute.devices=[0] compute.slabs=2")));
}

/* It must be the first test, while this thread has no context yet. */
static void the_threads_context_is_left_as_it_was(void **state)
{
    (void)state;
    assert_null(current_context());
    reconstruct_something();
    assert_null(current_context());

    int count = 0;
    assert_int_equal(cudaGetDeviceCount(&count), cudaSuccess);
    assert_int_equal(cudaSetDevice(count - 1), cudaSuccess);
    assert_int_equal(cudaFree(NULL), cudaSuccess);
    const void *context = current_context();
    assert_non_null(context);
    reconstruct_something();
    assert_ptr_equal(current_context(), context);
}

static void CUDART_CB delay(void *unused)
{
    (void)unused;
    sleep_seconds(0.2);
}

/* The bytes arrive late, so an engine that did not wait for the stream would read zeros, or be overwritten.
 * They wait in the second half of the allocation. */
static void *upload(const void *bytes, size_t count)
{
    void *memory = NULL;
    assert_int_equal(cudaMalloc(&memory, 2 * count), cudaSuccess);
    char *waiting = (char *)memory + count;
    assert_int_equal(cudaMemsetAsync(memory, 0, count, stream), cudaSuccess);
    assert_int_equal(cudaMemcpyAsync(waiting, bytes, count, cudaMemcpyDefault, stream), cudaSuccess);
    assert_int_equal(cudaLaunchHostFunc(stream, delay, NULL), cudaSuccess);
    assert_int_equal(cudaMemcpyAsync(memory, waiting, count, cudaMemcpyDefault, stream), cudaSuccess);
    return memory;
}

static void download(void *bytes, void *memory, size_t count)
{
    assert_int_equal(cudaMemcpyAsync(bytes, memory, count, cudaMemcpyDefault, stream), cudaSuccess);
    assert_int_equal(cudaStreamSynchronize(stream), cudaSuccess);
    assert_int_equal(cudaFree(memory), cudaSuccess);
}

static void device_arrays_are_copied_directly_and_in_order(void **state)
{
    (void)state;
    assert_int_equal(cudaSetDevice(0), cudaSuccess);
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    check_arrays(&(struct array_memory){"0", 0, stream, upload, download});
    assert_int_equal(cudaStreamDestroy(stream), cudaSuccess);
}

int main(void)
{
    if (!gpu_is_present())
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {scratch_test(the_threads_context_is_left_as_it_was),
                                       scratch_test(device_arrays_are_copied_directly_and_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
