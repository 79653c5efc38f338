# The program again, with its calls to find a GPU answered by made_up_gpu.c.
if(FDK_HAVE_CUDA)
    add_altered_program(fdkrecon_made_up_gpu made_up_gpu.c cudaGetDeviceCount cudaDriverGetVersion cudaSetDevice
        cudaGetDeviceProperties cudaGetDeviceProperties_v2 cudaFuncGetAttributes cudaMemGetInfo dlopen)
    add_library(fdk_old_driver MODULE old_driver.c)
    set_target_properties(fdk_old_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY old-driver)
endif()

set(names schema manual drivers setup)
# A sanitized program is not one to ship.
if(NOT FDK_SANITIZE)
    list(APPEND names archives clone configure)
endif()

foreach(name IN LISTS names)
    add_pytest(package_${name} "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py" 900)
endforeach()
if(NOT FDK_SANITIZE)
    # Installing writes the man pages into the build folder first.
    set_tests_properties(package_manual package_archives PROPERTIES RESOURCE_LOCK installing)
endif()
