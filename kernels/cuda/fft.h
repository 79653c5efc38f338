/* cuFFT, loaded only when a GPU is opened. It is large and often missing, and nothing else should need it. */
#ifndef FDK_KERNELS_CUDA_FFT_H
#define FDK_KERNELS_CUDA_FFT_H

#include "core/error.h"

#include <cuda_runtime_api.h>

struct fft;

bool fft_open(struct fft **fft, struct error *error);
void fft_close(struct fft *fft);

/* Plans in-place complex transforms of `rows` rows on the current device, unless it has that plan. */
bool fft_plan(struct fft *fft, int length, int rows, cudaStream_t stream, struct error *error);
void fft_forget_plan(struct fft *fft);
bool fft_run(struct fft *fft, float2 *rows, bool is_forward, struct error *error);

#endif
