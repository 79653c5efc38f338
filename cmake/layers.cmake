# The static libraries that hold the product. Each takes every C file in its folders, so a new file needs no entry here.
# scripts/check-layers enforces the order of the folders.
function(add_layers library)
    list(TRANSFORM ARGN APPEND "/*.c" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    list(FILTER sources EXCLUDE REGEX "_plugin\\.c$")
    add_library(${library} STATIC ${sources})
endfunction()

add_layers(fdk_core os/posix core geometry)
target_link_libraries(fdk_core PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

add_subdirectory(kernels)

add_layers(fdk_io io)
target_link_libraries(fdk_io PUBLIC fdk_core
    PRIVATE TIFF::TIFF PNG::PNG ZLIB::ZLIB PkgConfig::LIBDEFLATE PkgConfig::ISAL PkgConfig::CJSON)

add_layers(fdk_config config)
target_link_libraries(fdk_config PUBLIC fdk_io PkgConfig::CJSON PRIVATE EXPAT::EXPAT)

add_layers(fdk_recon engine methods scan correct align fit job run)
target_link_libraries(fdk_recon PUBLIC fdk_config fdk_kernels PRIVATE ZLIB::ZLIB)
# These rely on the compiler's vectoriser, which does little at the -O2 of distributions' builds.
set_source_files_properties(align/conjugate/rebin.c align/stack/load.c align/stack/stack.c correct/attenuation.c
    fit/coarse.c fit/matching.c fit/slow_shifts.c fit/opposite.c fit/sinogram.c fit/series.c methods/fdk/transpose.c
    PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>")
include(cmake/mpi.cmake)

add_layers(fdk_report report)
target_link_libraries(fdk_report PUBLIC fdk_recon)

add_layers(fdk_api api)
target_link_libraries(fdk_api PUBLIC fdk_report)
set(build_kind "CPU only")
if(FDK_HAVE_CUDA)
    set(build_kind "CUDA ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
endif()
target_compile_definitions(fdk_api PUBLIC FDK_VERSION="${PROJECT_VERSION}" FDK_BUILD_KIND="${build_kind}")
include(cmake/library.cmake)

add_subdirectory(app)
