add_library(fdk_recon STATIC
    calibration.c devices.c field.c formulate.c geometry.c host.c scan.c survey.c window.c)
target_link_libraries(fdk_recon PUBLIC fdk_config fdk_kernels)
add_subdirectory(align)
