# FDK_SANITIZE and FDK_FUZZ. One Clang build with both serves the test suite and the fuzzers.
set(FDK_SANITIZE "" CACHE STRING "Sanitizers to build with: address (which brings undefined along), thread, or none if empty")
set_property(CACHE FDK_SANITIZE PROPERTY STRINGS "" address thread)
option(FDK_FUZZ "Build the libFuzzer targets; needs Clang and FDK_SANITIZE=address" OFF)

if(FDK_FUZZ AND NOT (CMAKE_C_COMPILER_ID MATCHES Clang AND FDK_SANITIZE STREQUAL address))
    message(FATAL_ERROR "fdkrecon: FDK_FUZZ needs -DCMAKE_C_COMPILER=clang and -DFDK_SANITIZE=address")
endif()

if(FDK_SANITIZE STREQUAL address)
    # GCC's "undefined" leaves out casts of floats that are out of range, which is what a wild number in a file leads to.
    set(sanitizer_options -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
elseif(FDK_SANITIZE STREQUAL thread)
    set(sanitizer_options -fsanitize=thread)
elseif(FDK_SANITIZE)
    message(FATAL_ERROR "fdkrecon: FDK_SANITIZE is \"${FDK_SANITIZE}\"; it can be address, thread or empty")
else()
    return()
endif()

# The driver maps memory where the sanitizers keep their shadow.
set(FDK_CUDA OFF)
# Line numbers in reports, at a fraction of the cost of full debugging information.
add_compile_options(${sanitizer_options} -O2 -g1 -fno-omit-frame-pointer)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
    # The checks keep the kernels' loops from being vectorised as they ask.
    add_compile_options(-Wno-pass-failed)
endif()
add_link_options(${sanitizer_options})
message(STATUS "fdkrecon: building with the ${FDK_SANITIZE} sanitizer")
