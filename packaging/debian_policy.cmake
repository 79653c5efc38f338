# Applies Debian policy to the files of the .deb before they are packed: man pages are compressed, without a time stamp.
file(GLOB_RECURSE pages "${CPACK_TEMPORARY_DIRECTORY}/*.[15]")
list(FILTER pages INCLUDE REGEX "/man[15]/[^/]*$")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

# A packaged MPI is on the loader's default path, so the plug-in needs no RPATH.
if(CPACK_FDK_MPI_PACKAGES)
    file(GLOB_RECURSE plugin "${CPACK_TEMPORARY_DIRECTORY}/fdkrecon-mpi.so")
    file(RPATH_REMOVE FILE "${plugin}")
endif()
