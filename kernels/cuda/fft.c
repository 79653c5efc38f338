#include "kernels/cuda/fft.h"

#include "os/library.h"

#include <cufft.h>
#include <stdio.h>
#include <stdlib.h>

struct fft {
    cufftResult (*plan_1d)(cufftHandle *plan, int length, cufftType type, int batch);
    cufftResult (*set_stream)(cufftHandle plan, cudaStream_t stream);
    cufftResult (*execute)(cufftHandle plan, cufftComplex *in, cufftComplex *out, int direction);
    cufftResult (*destroy)(cufftHandle plan);
    cufftHandle plan;
    bool has_plan;
    int length, rows;
};

/* The loader's own search comes first, then where NVIDIA installs it, then the toolkit that built this
 * program. */
static void *load_library(struct error *error)
{
    static const char *const folders[] = {"", "/usr/local/cuda/lib64/", FDK_CUDA_LIBRARY_DIR "/"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        char path[1024];
        snprintf(path, sizeof path, "%slibcufft.so.%d", folders[i], CUFFT_VER_MAJOR);
        /* It is never unloaded: the CUDA runtime keeps pointers into it. */
        void *library = library_open(path, LIBRARY_PRIVATE);
        if (library)
            return library;
        if (i == 0)
            error_set(
                error, ERROR_FAILED,
                "cannot load cuFFT (%s); install the one of CUDA %d, or name its folder in LD_LIBRARY_PATH",
                library_failure(), CUDART_VERSION / 1000);
    }
    return NULL;
}

static bool find(void *library, const char *name, void *function_pointer, struct error *error)
{
    return library_find(library, name, function_pointer) ||
           FAIL(error, "the installed cuFFT lacks %s; install the one of CUDA %d", name,
                CUDART_VERSION / 1000);
}

bool fft_open(struct fft **fft, struct error *error)
{
    struct fft found = {0};
    void *library = load_library(error);
    if (!library || !find(library, "cufftPlan1d", &found.plan_1d, error) ||
        !find(library, "cufftSetStream", &found.set_stream, error) ||
        !find(library, "cufftExecC2C", &found.execute, error) ||
        !find(library, "cufftDestroy", &found.destroy, error))
        return false;
    *fft = malloc(sizeof **fft);
    if (!*fft)
        return OUT_OF_MEMORY(error, "cuFFT");
    **fft = found;
    return true;
}

void fft_close(struct fft *fft)
{
    free(fft);
}

static bool check(cufftResult result, const char *action, struct error *error)
{
    if (result == CUFFT_ALLOC_FAILED)
        return FAIL(error, "out of device memory while %s; lower compute.device_memory_mb", action);
    return result == CUFFT_SUCCESS || FAIL(error, "cuFFT failed with code %d while %s", (int)result, action);
}

bool fft_plan(struct fft *fft, int length, int rows, cudaStream_t stream, struct error *error)
{
    if (!fft->has_plan || fft->length != length || fft->rows != rows) {
        fft_forget_plan(fft);
        fft->has_plan =
            check(fft->plan_1d(&fft->plan, length, CUFFT_C2C, rows), "planning the filter", error);
        fft->length = length;
        fft->rows = rows;
    }
    return fft->has_plan && check(fft->set_stream(fft->plan, stream), "planning the filter", error);
}

void fft_forget_plan(struct fft *fft)
{
    if (fft->has_plan)
        fft->destroy(fft->plan);
    fft->has_plan = false;
}

bool fft_run(struct fft *fft, float2 *rows, bool is_forward, struct error *error)
{
    return check(fft->execute(fft->plan, rows, rows, is_forward ? CUFFT_FORWARD : CUFFT_INVERSE), "filtering",
                 error);
}
