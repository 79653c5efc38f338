file(GLOB target_sources CONFIGURE_DEPENDS *target*.c)
add_library(fdk_fuzz_targets STATIC ${target_sources})
target_link_libraries(fdk_fuzz_targets PUBLIC fdk_test_scanner fdk_test_io fdk_recon)
target_compile_definitions(fdk_fuzz_targets PUBLIC FDK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_executable(fuzz_replay test_replay.c)
target_link_libraries(fuzz_replay PRIVATE fdk_fuzz_targets)
add_test(NAME fuzz_replay COMMAND fuzz_replay)
set_tests_properties(fuzz_replay PROPERTIES TIMEOUT 600)

if(FDK_FUZZ)
    # Only the layers that parse are traced, so the kernels keep their speed for the other tests.
    foreach(layer fdk_io fdk_config)
        target_compile_options(${layer} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
    set(recon_parsers batch/scan_list.c resume/manifest.c resume/fingerprint.c)
    list(TRANSFORM recon_parsers PREPEND "${PROJECT_SOURCE_DIR}/run/")
    set_source_files_properties(${recon_parsers} TARGET_DIRECTORY fdk_recon
                                PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
    add_executable(fuzzer fuzzer.c)
    target_link_libraries(fuzzer PRIVATE fdk_fuzz_targets)
    target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
