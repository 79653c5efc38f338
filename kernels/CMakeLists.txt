add_library(fdk_kernels STATIC parameters.c slab.c taps.c cpu/backend.c cpu/backproject.c cpu/block.c cpu/convolution.c cpu/filter.c
    cpu/instructions.c cpu/katsevich.c cpu/smooth_field.c cpu/tile_plain.c cpu/weighting.c cuda/filter_plan.c cuda/tiling.c)
target_sources(fdk_kernels PRIVATE ray_parameters.c cpu/ray_backend.c cpu/ray_plain.c cuda/ray_layout.c)
target_link_libraries(fdk_kernels PUBLIC fdk_core)

# These rely on the compiler's vectoriser, which does little at the -O2 of distributions' builds.
set_source_files_properties(cpu/convolution.c cpu/filter.c cpu/ray_plain.c cpu/tile_plain.c cpu/weighting.c
    PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>")

include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" FDK_IS_X86)
option(FDK_X86_KERNELS "Build the AVX2 and AVX-512 kernels for x86-64" ON)
if(FDK_IS_X86 AND FDK_X86_KERNELS)
    target_sources(fdk_kernels PRIVATE cpu/z_vector_avx512.c cpu/tile_avx2.c cpu/tile_avx512.c)
    target_compile_definitions(fdk_kernels PUBLIC FDK_HAVE_X86)
    target_sources(fdk_kernels PRIVATE cpu/ray_avx2.c)
    set_source_files_properties(cpu/ray_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;$<$<NOT:$<CONFIG:Debug>>:-O3>")
    set_source_files_properties(cpu/tile_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
    set_source_files_properties(cpu/z_vector_avx512.c cpu/tile_avx512.c
        PROPERTIES COMPILE_OPTIONS "-mavx512f;-mavx512dq;-mavx512vl;-mfma")
endif()

if(NOT FDK_HAVE_CUDA)
    target_sources(fdk_kernels PRIVATE cuda/absent.c)
    return()
endif()

target_sources(fdk_kernels PRIVATE
    cuda/backend.c cuda/device.c cuda/device_array.c cuda/resources.c cuda/backproject.cu cuda/copy_pieces.cu cuda/filter.cu
    cuda/finish.cu cuda/katsevich.cu cuda/line_integrals.cu cuda/pack_slices.cu)
target_sources(fdk_kernels PRIVATE cuda/ray_backend.c cuda/ray_pack.cu cuda/ray_project.cu cuda/ray_transpose.cu)
# The runtime is linked statically and loads the driver on demand, so one binary runs with or without a GPU.
target_link_libraries(fdk_kernels PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})

# The C headers name only some members in an initialiser, of which C++ would warn.
set(cuda_options --threads=0 -ftz=true -prec-div=false -prec-sqrt=false -Wno-deprecated-gpu-targets
    -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
if(FDK_WARNINGS_AS_ERRORS)
    list(APPEND cuda_options -Werror=all-warnings -Xcompiler=-Werror)
endif()
target_compile_options(fdk_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
