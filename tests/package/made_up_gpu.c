/* Answers in the CUDA runtime's place, by the linker's --wrap, as on a machine that MADE_UP_FAULT names. */
#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The linker fixes these names. Some toolkits rename a function with a macro, so that is expanded first. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAPPER_NAME(name) __wrap_##name
#define WRAPPER(type, name, ...)                                                                             \
    type WRAPPER_NAME(name)(__VA_ARGS__);                                                                    \
    type WRAPPER_NAME(name)(__VA_ARGS__)
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const struct machine {
    const char *fault;
    cudaError_t counting, selecting, loading;
    int capability;
    bool has_no_driver;
} MACHINES[] = {
    {"no-driver", .counting = cudaErrorInsufficientDriver, .has_no_driver = true},
    {"stub-driver", .counting = cudaErrorStubLibrary, .has_no_driver = true},
    {"updated-driver", .counting = cudaErrorSystemDriverMismatch},
    {"broken-driver", .counting = cudaErrorUnknown},
    {"no-card", .counting = cudaErrorNoDevice},
    {"taken-card", .selecting = cudaErrorDevicesUnavailable},
    {"ancient-card", .loading = cudaErrorNoKernelImageForDevice, .capability = 35},
    {"old-card", .loading = cudaErrorNoKernelImageForDevice, .capability = 61},
    {"other-card", .loading = cudaErrorInvalidDeviceFunction, .capability = 86},
    {"card-newer-than-driver", .loading = cudaErrorUnsupportedPtxVersion, .capability = 130},
};

static const struct machine *machine(void)
{
    const char *fault = getenv("MADE_UP_FAULT");
    for (size_t i = 0; fault && i < sizeof MACHINES / sizeof *MACHINES; i++)
        if (strcmp(fault, MACHINES[i].fault) == 0)
            return &MACHINES[i];
    abort();
}

WRAPPER(cudaError_t, cudaGetDeviceCount, int *count)
{
    *count = machine()->counting == cudaSuccess;
    return machine()->counting;
}

WRAPPER(cudaError_t, cudaDriverGetVersion, int *version)
{
    *version = machine()->has_no_driver ? 0 : CUDART_VERSION;
    return cudaSuccess;
}

WRAPPER(cudaError_t, cudaSetDevice, int ordinal)
{
    return ordinal == 0 ? machine()->selecting : cudaErrorInvalidDevice;
}

WRAPPER(cudaError_t, cudaGetDeviceProperties, struct cudaDeviceProp *card, int ordinal)
{
    (void)ordinal;
    memset(card, 0, sizeof *card);
    snprintf(card->name, sizeof card->name, "Made-up Card");
    card->major = machine()->capability / 10;
    card->minor = machine()->capability % 10;
    return cudaSuccess;
}

WRAPPER(cudaError_t, cudaFuncSetAttribute, const void *kernel, enum cudaFuncAttribute attribute, int value)
{
    (void)kernel, (void)attribute, (void)value;
    return machine()->loading;
}
