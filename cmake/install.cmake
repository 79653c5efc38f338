# `cmake --install DIR` installs the component `program`. The component `bundle` has the same files and the libraries that
# the program needs, so that the folder can be moved to a machine that has none of them.

set(bundle_lib "${CMAKE_INSTALL_LIBDIR}/fdkrecon")
file(RELATIVE_PATH bin_to_lib "/${CMAKE_INSTALL_BINDIR}" "/${bundle_lib}")
# What is installed is linked apart. To rewrite a run path as it installs, CMake pads it with empty entries, and the
# loader takes those for the working folder.
add_executable(fdkrecon_to_install)
target_link_libraries(fdkrecon_to_install PRIVATE fdk_app)
add_dependencies(fdkrecon fdkrecon_to_install)
set_target_properties(fdkrecon_to_install PROPERTIES OUTPUT_NAME fdkrecon INSTALL_RPATH "$ORIGIN/${bin_to_lib}"
    BUILD_WITH_INSTALL_RPATH ON)
# The old kind of run path also serves the libraries' own dependencies, such as libtiff's codecs.
target_link_options(fdk_app INTERFACE LINKER:--disable-new-dtags)

set(data_folder "${CMAKE_INSTALL_DATADIR}/fdkrecon")
set(generated "${PROJECT_BINARY_DIR}/generated")
file(GLOB samples CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/data-samples/*.json")

foreach(component program bundle)
    set(part COMPONENT ${component})
    if(component STREQUAL bundle)
        list(APPEND part EXCLUDE_FROM_ALL)
    endif()
    install(TARGETS fdkrecon_to_install RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" ${part})
    install(FILES ${samples} DESTINATION "${data_folder}/samples" ${part})
    install(FILES "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/CHANGELOG.md" TYPE DOC ${part})
    install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" "${PROJECT_SOURCE_DIR}/examples" TYPE DOC ${part})
    install(FILES "${PROJECT_SOURCE_DIR}/packaging/completion.bash" RENAME fdkrecon
            DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions" ${part})

    install(CODE "
        include(\"${PROJECT_SOURCE_DIR}/packaging/generate.cmake\")
        generate_from_program(\"$<TARGET_FILE:fdkrecon>\" \"${generated}\" ${PROJECT_VERSION} \"${data_folder}\" \"${CMAKE_INSTALL_DOCDIR}\")
        " ${part})
    install(FILES "${generated}/config.schema.json" DESTINATION "${data_folder}" ${part})
    install(FILES "${generated}/fdkrecon.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1" ${part})
    install(FILES "${generated}/fdkrecon-config.5" DESTINATION "${CMAKE_INSTALL_MANDIR}/man5" ${part})
endforeach()

set(linked_in "")
if(FDK_HAVE_CUDA)
    set(linked_in "$<TARGET_FILE:CUDA::cudart_static>")
endif()

set(prepare "
    include(\"${PROJECT_SOURCE_DIR}/packaging/bundle.cmake\")
    set(licence_folder \"${CMAKE_INSTALL_DOCDIR}/licenses\")
    cmake_path(ABSOLUTE_PATH licence_folder BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/\")")
install(CODE "${prepare}
    install_licences(\"\${licence_folder}\" \"${generated}\" \"${linked_in}\")
    " COMPONENT program)
install(CODE "${prepare}
    find_linked_libraries(\"$<TARGET_FILE:fdkrecon>\" libraries)
    file(INSTALL \${libraries} DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${bundle_lib}\" FOLLOW_SYMLINK_CHAIN)
    install_licences(\"\${licence_folder}\" \"${generated}\" \${libraries} \"${linked_in}\")
    " COMPONENT bundle EXCLUDE_FROM_ALL)

include("${PROJECT_SOURCE_DIR}/cmake/packaging.cmake")
