# Settings that differ between the .deb and the .tar.gz. CPack reads this file once for each.
if(NOT CPACK_GENERATOR STREQUAL DEB)
    set(CPACK_INSTALL_CMAKE_PROJECTS "${CPACK_FDK_BUILD_DIR};fdkrecon;bundle;/")
    return()
endif()
set(CPACK_INSTALL_CMAKE_PROJECTS "${CPACK_FDK_BUILD_DIR};fdkrecon;program;/")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/debian_policy.cmake")

# The maintainer is whoever builds the package, taken from the same two variables that Debian's tools use.
if(NOT CPACK_PACKAGE_CONTACT)
    if(DEFINED ENV{DEBFULLNAME} AND DEFINED ENV{DEBEMAIL})
        set(CPACK_PACKAGE_CONTACT "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>")
    else()
        set(CPACK_PACKAGE_CONTACT unknown)
        message(STATUS "fdkrecon: the package names no maintainer; set DEBFULLNAME and DEBEMAIL to name one")
    endif()
endif()

function(find_packages_for binary result)
    set(scratch "${CPACK_FDK_BUILD_DIR}/generated")
    file(WRITE "${scratch}/debian/control" "")
    execute_process(COMMAND "${CPACK_FDK_SHLIBDEPS}" -O ${ARGN} "${binary}" WORKING_DIRECTORY "${scratch}"
                    OUTPUT_VARIABLE field ERROR_VARIABLE complaint RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "fdkrecon: a .deb needs libraries that come from packages; try -G TGZ.\n${complaint}")
    endif()
    string(REGEX MATCH "shlibs:Depends=([^\n]+)" found "${field}")
    set(${result} "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

# CPack's own use of dpkg-shlibdeps would make MPI a dependency, though only a run on several ranks loads it.
find_packages_for("${CPACK_FDK_BUILD_DIR}/fdkrecon" CPACK_DEBIAN_PACKAGE_DEPENDS)
if(CPACK_FDK_PLUGIN)
    find_packages_for("${CPACK_FDK_PLUGIN}" CPACK_FDK_MPI_PACKAGES --ignore-missing-info -xlibc6)
    string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS ${CPACK_FDK_MPI_PACKAGES})
endif()
