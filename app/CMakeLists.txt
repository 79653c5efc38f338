add_library(fdk_app OBJECT
    align.c batch.c batch_table.c check.c companions.c compare.c console.c devices.c handover.c help.c info.c
    info_image.c info_volume.c init.c job_config.c main.c options.c reconstruct.c result_json.c simulate.c summary.c
    validate.c verdict.c)
target_link_libraries(fdk_app PUBLIC fdk_report fdk_recon)
add_executable(fdkrecon)
target_link_libraries(fdkrecon PRIVATE fdk_app)

set(build_kind "CPU only")
if(FDK_HAVE_CUDA)
    set(build_kind "CUDA ${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}")
endif()
target_compile_definitions(fdk_app PRIVATE FDK_VERSION="${PROJECT_VERSION}" FDK_BUILD_KIND="${build_kind}")
set_target_properties(fdkrecon PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
include("${PROJECT_SOURCE_DIR}/cmake/install.cmake")
