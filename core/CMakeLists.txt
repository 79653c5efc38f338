add_library(fdk_core STATIC
    coverage.c error.c footprint.c grid.c lanes.c mask.c observer.c orbit.c pages.c phantom.c phantom_designs.c pool.c
    pose.c ramp.c statistics.c text.c)
target_link_libraries(fdk_core PUBLIC Threads::Threads m)
