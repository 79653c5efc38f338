# The plug-in through which several ranks talk. The program loads it only under a launcher.
set(plugin_folder "${CMAKE_INSTALL_LIBDIR}/fdkrecon")
file(RELATIVE_PATH bin_to_lib "/${CMAKE_INSTALL_BINDIR}" "/${plugin_folder}")
set_source_files_properties(run/cluster/cluster.c PROPERTIES COMPILE_DEFINITIONS FDK_BIN_TO_LIB="${bin_to_lib}")

option(FDK_MPI "Build the plug-in for runs on several nodes where MPI is found" ON)
if(FDK_MPI)
    find_package(MPI 3.0 QUIET COMPONENTS C)
endif()
if(NOT FDK_MPI OR NOT MPI_C_FOUND)
    message(STATUS "fdkrecon: building without MPI")
    return()
endif()
message(STATUS "fdkrecon: building the MPI plug-in with ${MPI_C_LIBRARIES}")

add_library(fdk_mpi MODULE run/cluster/mpi_plugin.c)
target_link_libraries(fdk_mpi PRIVATE MPI::MPI_C fdk_core)
set_target_properties(fdk_mpi PROPERTIES OUTPUT_NAME fdkrecon-mpi PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
    C_VISIBILITY_PRESET default INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(fdk_recon fdk_mpi)
# MPI itself stays out of the bundle: it must be the one that the cluster's launcher belongs to.
install(TARGETS fdk_mpi LIBRARY DESTINATION "${plugin_folder}" COMPONENT program)
install(TARGETS fdk_mpi LIBRARY DESTINATION "${plugin_folder}" COMPONENT bundle EXCLUDE_FROM_ALL)
