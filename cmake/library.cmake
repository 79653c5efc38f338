# libfdkrecon, its header, and the files by which pkg-config and CMake find them.
add_library(fdk_library SHARED api/fdkrecon.c)
target_link_libraries(fdk_library PRIVATE fdk_api)
target_include_directories(fdk_library INTERFACE "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# The static CUDA runtime must stay hidden, or it would take the place of the caller's own.
set(exported_symbols "${PROJECT_SOURCE_DIR}/packaging/libfdkrecon.map")
target_link_options(fdk_library PRIVATE "LINKER:--version-script=${exported_symbols}")
# In a bundle, the old kind of run path also serves the libraries' own dependencies, such as libtiff's codecs.
target_link_options(fdk_library PRIVATE LINKER:--disable-new-dtags)
# While the interface is experimental, each minor version is a library of its own.
set_target_properties(fdk_library PROPERTIES OUTPUT_NAME fdkrecon EXPORT_NAME fdkrecon VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LINK_DEPENDS "${exported_symbols}"
    INSTALL_RPATH "$ORIGIN/fdkrecon" BUILD_WITH_INSTALL_RPATH ON)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/fdkrecon")
include(CMakePackageConfigHelpers)
write_basic_package_version_file(fdkrecon-config-version.cmake COMPATIBILITY SameMinorVersion)
file(RELATIVE_PATH pkgconfig_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(packaging/fdkrecon.pc.in fdkrecon.pc @ONLY)

set(exports EXPORT fdkrecon)
foreach(part IN ITEMS "COMPONENT;program" "COMPONENT;bundle;EXCLUDE_FROM_ALL")
    install(TARGETS fdk_library ${exports} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" ${part})
    # A target can be in an export set only once.
    set(exports "")
    install(FILES include/fdkrecon.h TYPE INCLUDE ${part})
    install(EXPORT fdkrecon NAMESPACE fdkrecon:: FILE fdkrecon-config.cmake DESTINATION "${package_folder}" ${part})
    install(FILES "${PROJECT_BINARY_DIR}/fdkrecon-config-version.cmake" DESTINATION "${package_folder}" ${part})
    install(FILES "${PROJECT_BINARY_DIR}/fdkrecon.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" ${part})
endforeach()
