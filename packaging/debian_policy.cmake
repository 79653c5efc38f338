# Runs on the files of the .deb before they are packed. Man pages are to be compressed, without a time stamp.
file(GLOB_RECURSE pages "${CPACK_TEMPORARY_DIRECTORY}/*.[15]")
list(FILTER pages INCLUDE REGEX "/man[15]/[^/]*$")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

# The loader finds an MPI that comes from a package.
if(CPACK_FDK_MPI_PACKAGES)
    file(GLOB_RECURSE plugin "${CPACK_TEMPORARY_DIRECTORY}/fdkrecon-mpi.so")
    file(RPATH_REMOVE FILE "${plugin}")
endif()
