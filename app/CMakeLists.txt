file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(fdk_app OBJECT ${sources})
target_link_libraries(fdk_app PUBLIC fdk_api)
add_executable(fdkrecon)
target_link_libraries(fdkrecon PRIVATE fdk_app)
# The library is installed with the program.
add_dependencies(fdkrecon fdk_library)
set_target_properties(fdkrecon PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
include("${PROJECT_SOURCE_DIR}/cmake/install.cmake")
