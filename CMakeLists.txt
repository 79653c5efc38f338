cmake_minimum_required(VERSION 3.22)
project(fdkrecon VERSION 0.2.0 LANGUAGES C)

option(FDK_CUDA "Build the GPU back end where a CUDA toolkit is found" ON)
option(FDK_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(FDK_TESTS "Build the tests where cmocka is found" ON)
set(FDK_SHARED_DIR "${PROJECT_SOURCE_DIR}/../shared" CACHE PATH
    "Third-party test data; the tests that need it are skipped where it is absent")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The same objects go into the program and the shared library, which exports only what include/fdkrecon.h declares.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/sanitizers.cmake)
include(cmake/cuda.cmake)

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# Without contraction, a loop's vector and scalar parts round alike, so results do not depend on where work is cut.
set(FDK_C_OPTIONS -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
    -ffp-contract=off -fno-math-errno -fno-trapping-math)
if(FDK_WARNINGS_AS_ERRORS)
    list(APPEND FDK_C_OPTIONS -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${FDK_C_OPTIONS}>")

include(cmake/layers.cmake)
include(cmake/python.cmake)

if(FDK_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
