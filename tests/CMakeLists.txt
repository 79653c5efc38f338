pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    message(STATUS "fdkrecon: cmocka not found, so the tests are not built")
    return()
endif()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(fdk_test_support STATIC ${support_sources})
target_link_libraries(fdk_test_support PUBLIC fdk_core PkgConfig::CMOCKA)

# Each FOLDER/test_NAME.c is one program, FOLDER_NAME, linked with the folder's other sources and the given
# libraries. A program exits with 77 where it cannot run.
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

set(test_environment "FDK_SHARED_DIR=${FDK_SHARED_DIR}" "FDK_SOURCE_DIR=${PROJECT_SOURCE_DIR}"
    "FDK_PROGRAM=${PROJECT_BINARY_DIR}/fdkrecon")

add_test_folder(core)
add_test_folder(io fdk_io TIFF::TIFF PNG::PNG)
add_test_folder(config fdk_config)
