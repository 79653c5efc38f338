if(FDK_FUZZ)
    # Only the layers that parse are traced, so the kernels keep their speed for the other tests.
    foreach(layer fdk_io fdk_config)
        target_compile_options(${layer} PRIVATE -fsanitize=fuzzer-no-link)
    endforeach()
endif()
