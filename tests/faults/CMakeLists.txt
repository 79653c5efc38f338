add_library(fault_shim MODULE server.c shim.c)
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# Else the compiler may turn one allocator into a call of another.
target_compile_options(fault_shim PRIVATE -fno-builtin)

add_executable(faults_host test_host.c outcome.c snapshot.c sweep.c invariants.c)
target_link_libraries(faults_host PRIVATE fdk_test_support PkgConfig::CJSON)
target_compile_definitions(faults_host PRIVATE FDK_SHIM_FOLDER="$<TARGET_FILE_DIR:fault_shim>"
    FDK_SHIM_NAME="$<TARGET_FILE_NAME:fault_shim>")
add_dependencies(faults_host fault_shim)
add_test(NAME faults_host COMMAND faults_host)
set_tests_properties(faults_host PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 COST 100 ENVIRONMENT "${test_environment}")

if(FDK_HAVE_CUDA)
    add_executable(faults_gpu test_gpu.c)
    target_link_libraries(faults_gpu PRIVATE fdk_test_engine CUDA::cudart_static)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS test_gpu.c)
    file(STRINGS test_gpu.c wrapped REGEX "^[A-Z]+\\(cuda")
    list(TRANSFORM wrapped REPLACE "^[A-Z]+\\(([A-Za-z0-9]+).*" "\\1")
    # CUDA 12's headers rename a function to its _v2.
    list(APPEND wrapped cudaGetDeviceProperties_v2)
    list(TRANSFORM wrapped PREPEND "LINKER:--wrap=")
    target_link_options(faults_gpu PRIVATE ${wrapped})
    add_test(NAME faults_gpu COMMAND faults_gpu)
    set_tests_properties(faults_gpu PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()

add_altered_program(fdkrecon_held hold.c volume_write)
add_altered_program(fdkrecon_no_locks "no_locks.c;hold.c" flock fcntl64 volume_write)
add_altered_program(fdkrecon_failing_gpu failing_gpu.c backend_cuda)
if(FDK_HAVE_CUDA)
    add_altered_program(fdkrecon_faulting_kernel faulting_kernel.c launch_backproject)
endif()
