/* Marks the small functions that both the C and the CUDA compiler build. */
#ifndef FDK_CORE_PORTABLE_H
#define FDK_CORE_PORTABLE_H

#ifdef __CUDACC__
#define PORTABLE static inline __host__ __device__
#else
#define PORTABLE static inline
#endif

#endif
