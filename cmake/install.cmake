# `cmake --install DIR` installs the program and the samples. With `--component bundle` it also copies the libraries
# that the program needs, so that the folder can be moved to a machine that has none of them.
option(FDK_BUNDLE_CUFFT "Put cuFFT (several hundred MB) in the bundle" ON)

set(bundle_lib "${CMAKE_INSTALL_LIBDIR}/fdkrecon")
file(RELATIVE_PATH bin_to_lib "/${CMAKE_INSTALL_BINDIR}" "/${bundle_lib}")
set_target_properties(fdkrecon PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
# The old kind of run path also serves the libraries' own dependencies, such as libtiff's codecs.
target_link_options(fdkrecon PRIVATE LINKER:--disable-new-dtags)

foreach(component program bundle)
    set(only_on_request "")
    if(component STREQUAL bundle)
        set(only_on_request EXCLUDE_FROM_ALL)
    endif()
    install(TARGETS fdkrecon RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" COMPONENT ${component} ${only_on_request})
    file(GLOB samples CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/data-samples/*.json")
    install(FILES ${samples} DESTINATION "${CMAKE_INSTALL_DATADIR}/fdkrecon/samples" COMPONENT ${component} ${only_on_request})
endforeach()

set(loaded_on_demand "")
if(FDK_HAVE_CUDA AND FDK_BUNDLE_CUFFT)
    file(GLOB loaded_on_demand "${CUDAToolkit_LIBRARY_DIR}/libcufft.so.[0-9][0-9]" "${CUDAToolkit_LIBRARY_DIR}/libnvJitLink.so.[0-9][0-9]")
endif()

# The C and C++ run-time libraries stay behind: they must match the machine's own loader and GPU driver.
install(CODE "
    file(GET_RUNTIME_DEPENDENCIES EXECUTABLES \"$<TARGET_FILE:fdkrecon>\" RESOLVED_DEPENDENCIES_VAR libraries
         PRE_EXCLUDE_REGEXES \"^ld-linux\" \"^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so\")
    file(INSTALL \${libraries} ${loaded_on_demand} DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${bundle_lib}\" FOLLOW_SYMLINK_CHAIN)
    " COMPONENT bundle EXCLUDE_FROM_ALL)
