# The Python package. For the tests and the benchmarks, the build folder has it as links, under python/.
set(package_folder "${PROJECT_BINARY_DIR}/python/fdkrecon")
file(GLOB modules CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/python/fdkrecon/*.py")
file(REMOVE_RECURSE "${package_folder}")
file(MAKE_DIRECTORY "${package_folder}")
foreach(module IN LISTS modules)
    get_filename_component(name "${module}" NAME)
    file(CREATE_LINK "${module}" "${package_folder}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK ../../libfdkrecon.so "${package_folder}/libfdkrecon.so" SYMBOLIC)

# pip installs the component `wheel`, through scikit-build-core, which adds the modules; see pyproject.toml.
if(NOT SKBUILD)
    return()
endif()
install(PROGRAMS "$<TARGET_FILE:fdk_library>" RENAME libfdkrecon.so DESTINATION fdkrecon COMPONENT wheel)
install(TARGETS fdkrecon_to_install RUNTIME DESTINATION fdkrecon_command/bin COMPONENT wheel)
if(TARGET fdk_mpi)
    install(TARGETS fdk_mpi LIBRARY DESTINATION "fdkrecon_command/${CMAKE_INSTALL_LIBDIR}/fdkrecon" COMPONENT wheel)
endif()
# A wheel cannot hold the links of a versioned library, so it is installed as a file, which CMake does not strip.
target_link_options(fdk_library PRIVATE LINKER:--strip-all)

# With this option, scripts/package says that it will copy the linked libraries into the wheel.
option(FDK_WHEEL_BUNDLES "Add the licences of the linked libraries to the wheel" OFF)
set(linked_in ${EXPAT_LIBRARY})
list(FILTER linked_in INCLUDE REGEX "\\.a$")
if(FDK_HAVE_CUDA)
    list(APPEND linked_in "$<TARGET_FILE:CUDA::cudart_static>")
endif()
install(CODE "
    include(\"${PROJECT_SOURCE_DIR}/packaging/bundle.cmake\")
    set(bundles ${FDK_WHEEL_BUNDLES})
    if(bundles)
        find_linked_libraries(\"$<TARGET_FILE:fdkrecon>\" libraries)
    endif()
    install_licences(\"${SKBUILD_METADATA_DIR}/licenses\" \"${PROJECT_BINARY_DIR}/generated\" \${libraries}
                     \"${linked_in}\")
    " COMPONENT wheel)
