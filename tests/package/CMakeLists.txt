# The program again, with its calls to find a GPU answered by made_up_gpu.c.
if(FDK_HAVE_CUDA)
    add_altered_program(fdkrecon_made_up_gpu made_up_gpu.c cudaGetDeviceCount cudaDriverGetVersion cudaSetDevice
        cudaGetDeviceProperties cudaGetDeviceProperties_v2 cudaFuncSetAttribute)
    add_library(fdk_old_driver MODULE old_driver.c)
    set_target_properties(fdk_old_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY old-driver)
endif()

file(GLOB sources CONFIGURE_DEPENDS test_*.py)
if(FDK_SANITIZE)
    # A sanitized program is not one to ship.
    list(FILTER sources EXCLUDE REGEX "/test_(archives|clone|configure|library|pip)\\.py$")
endif()
foreach(source IN LISTS sources)
    get_filename_component(name "${source}" NAME_WE)
    string(REGEX REPLACE "^test" package test "${name}")
    add_pytest(${test} "${source}" cpu)
    # Installing writes the man pages into the build folder first.
    if(name MATCHES "_(archives|library|manual)$")
        set_tests_properties(${test} PROPERTIES RESOURCE_LOCK installing)
    endif()
endforeach()
