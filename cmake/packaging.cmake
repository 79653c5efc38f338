# `cpack` in the build folder makes a .tar.gz of the component `bundle`, and where there is dpkg a .deb of `program`.
set(CPACK_GENERATOR TGZ)
find_program(FDK_SHLIBDEPS dpkg-shlibdeps)
if(FDK_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CPACK_PROJECT_CONFIG_FILE "${PROJECT_SOURCE_DIR}/packaging/cpack.cmake")

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "cone-beam CT reconstruction (FDK) from a scan's files to a volume")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It reads projections with a JSON config or a scanner's own file, finds the
axis, corrects the views, and writes a volume and a report. Neither the scan
nor the volume has to fit in memory.\n\n")

set(package_kind cpu)
if(FDK_HAVE_CUDA)
    set(package_kind cuda${CUDAToolkit_VERSION_MAJOR})
    string(APPEND CPACK_DEBIAN_PACKAGE_DESCRIPTION
           "This build runs on the CPU, and on NVIDIA GPUs with a driver for CUDA ${CUDAToolkit_VERSION_MAJOR}.")
else()
    string(APPEND CPACK_DEBIAN_PACKAGE_DESCRIPTION "This build runs on the CPU alone.")
endif()
set(CPACK_PACKAGE_FILE_NAME "fdkrecon-${PROJECT_VERSION}-${package_kind}-${CMAKE_SYSTEM_PROCESSOR}")

set(CPACK_FDK_BUILD_DIR "${PROJECT_BINARY_DIR}")
set(CPACK_FDK_SHLIBDEPS "${FDK_SHLIBDEPS}")
if(TARGET fdk_mpi)
    set(CPACK_FDK_PLUGIN "${PROJECT_BINARY_DIR}/fdkrecon-mpi.so")
endif()
include(CPack)
