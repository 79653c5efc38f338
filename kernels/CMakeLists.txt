add_library(fdk_kernels STATIC tiling.c cpu/backend.c cpu/backproject.c cpu/filter.c)
target_link_libraries(fdk_kernels PUBLIC fdk_core PRIVATE PkgConfig::KISSFFT)

if(NOT FDK_HAVE_CUDA)
    target_sources(fdk_kernels PRIVATE cuda/absent.c)
    return()
endif()

target_sources(fdk_kernels PRIVATE
    cuda/backend.c cuda/device.c cuda/fft.c cuda/resources.c cuda/backproject.cu cuda/filter.cu cuda/pack.cu)
# The runtime is linked statically and cuFFT is loaded on demand, so one binary runs with or without a GPU.
target_link_libraries(fdk_kernels PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
target_compile_definitions(fdk_kernels PRIVATE FDK_CUDA_LIBRARY_DIR="${CUDAToolkit_LIBRARY_DIR}")

set(cuda_options --threads=0 -ftz=true -prec-div=false -prec-sqrt=false -Wno-deprecated-gpu-targets -Xcompiler=-Wall,-Wextra)
if(FDK_WARNINGS_AS_ERRORS)
    list(APPEND cuda_options -Werror=all-warnings -Xcompiler=-Werror)
endif()
target_compile_options(fdk_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
