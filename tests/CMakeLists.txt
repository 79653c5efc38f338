pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    message(STATUS "fdkrecon: cmocka not found, so the tests are not built")
    return()
endif()

# The libraries that tests preload or put in the place of a driver must export their functions.
set(CMAKE_C_VISIBILITY_PRESET default)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(fdk_test_support STATIC ${support_sources})
target_link_libraries(fdk_test_support PUBLIC fdk_core PkgConfig::CMOCKA)

# Each FOLDER/test_NAME.c is one program, FOLDER_NAME, linked with the folder's other sources and the given
# libraries. Every kind of test reports itself skipped by exiting with 77: where it cannot run, and where all of it is
# slow and FDK_SKIP_SLOW is 1.
function(add_test_folder folder)
    file(GLOB helpers CONFIGURE_DEPENDS ${folder}/*.c)
    set(programs ${helpers})
    list(FILTER programs INCLUDE REGEX "/test_[^/]*$")
    list(FILTER helpers EXCLUDE REGEX "/test_[^/]*$")
    set(libraries fdk_test_support ${ARGN})
    if(helpers)
        add_library(fdk_test_${folder} STATIC ${helpers})
        target_link_libraries(fdk_test_${folder} PUBLIC ${libraries})
        set(libraries fdk_test_${folder})
    endif()
    foreach(source IN LISTS programs)
        get_filename_component(name "${source}" NAME_WE)
        string(REGEX REPLACE "^test" "${folder}" name "${name}")
        add_executable(${name} "${source}")
        target_link_libraries(${name} PRIVATE ${libraries})
        add_test(NAME ${name} COMMAND ${name})
        set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT "${test_environment}")
    endforeach()
endfunction()

# The program again, with functions of the sources (a list) in the place of those that the further arguments name.
function(add_altered_program name sources)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE fdk_app $<TARGET_NAME_IF_EXISTS:CUDA::cudart_static>)
    list(TRANSFORM ARGN PREPEND "LINKER:--wrap=" OUTPUT_VARIABLE wraps)
    target_link_options(${name} PRIVATE ${wraps})
    # Beside the real program, where it finds the MPI plug-in and the tests find it.
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endfunction()

set(test_environment "FDK_SHARED_DIR=${FDK_SHARED_DIR}" "FDK_SOURCE_DIR=${PROJECT_SOURCE_DIR}"
    "FDK_PROGRAM=${PROJECT_BINARY_DIR}/fdkrecon" "FDK_SANITIZE=${FDK_SANITIZE}")

add_test_folder(core)
add_test_folder(io fdk_io TIFF::TIFF PNG::PNG ZLIB::ZLIB)
add_test_folder(config fdk_config)
add_test_folder(scanner fdk_config)
add_test_folder(kernels fdk_recon)
add_test_folder(engine fdk_recon TIFF::TIFF)
add_test_folder(align fdk_recon PNG::PNG)
add_test_folder(run fdk_recon)
add_test_folder(report fdk_report)
add_test_folder(command fdk_recon TIFF::TIFF)
if(FDK_HAVE_CUDA)
    add_test_folder(cuda fdk_test_engine fdk_test_kernels CUDA::cudart_static)
endif()
add_subdirectory(fuzz)
add_subdirectory(faults)

# The cross-checks judge the program by numpy and tifffile, once on each kind of device.
foreach(candidate python3 /usr/bin/python3)
    execute_process(COMMAND ${candidate} -c "import numpy, pytest, sys, tifffile; print(sys.executable, end='')"
                    OUTPUT_VARIABLE found ERROR_QUIET)
    if(found AND NOT FDK_PYTHON)
        set(FDK_PYTHON "${found}" CACHE FILEPATH "A Python with numpy, pytest and tifffile, for the cross-checks")
    endif()
endforeach()
if(NOT FDK_PYTHON)
    message(STATUS "fdkrecon: no Python with numpy, pytest and tifffile found, so the cross-checks are skipped")
endif()

add_executable(with_gpu crosscheck/with_gpu.c)
target_link_libraries(with_gpu PRIVATE fdk_kernels)

# The device is cpu or gpu.
function(add_pytest name source device)
    set(command "${FDK_PYTHON}" -B -m pytest -q -rs -p no:cacheprovider "${source}")
    if(NOT FDK_PYTHON)
        set(command sh -c "exit 77")
    elseif(device STREQUAL gpu)
        list(PREPEND command with_gpu)
    endif()
    add_test(NAME ${name} COMMAND ${command})
    list(APPEND test_environment PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 FDK_DEVICE=${device})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1800 ENVIRONMENT "${test_environment}")
endfunction()

file(GLOB crosschecks CONFIGURE_DEPENDS crosscheck/test_*.py)
if(FDK_SANITIZE)
    # Python cannot load a sanitized library.
    list(FILTER crosschecks EXCLUDE REGEX "/test_python[^/]*$")
endif()
foreach(source IN LISTS crosschecks)
    get_filename_component(name "${source}" NAME_WE)
    foreach(device cpu gpu)
        string(REGEX REPLACE "^test" "crosscheck_${device}" test "${name}")
        add_pytest(${test} "${source}" ${device})
    endforeach()
endforeach()

add_subdirectory(package)
set_tests_properties(crosscheck_cpu_ranks crosscheck_gpu_ranks PROPERTIES RESOURCE_LOCK installing)

# In a new build folder ctest knows no times yet, and a long test that started last would leave the other cores idle.
set_tests_properties(crosscheck_cpu_resume crosscheck_cpu_ranks crosscheck_cpu_watch crosscheck_cpu_docs
                     kernels_cpu_variants PROPERTIES COST 50)
