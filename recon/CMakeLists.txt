add_library(fdk_recon STATIC
    antialias.c attenuation.c autos.c budget.c detector.c devices.c dispatch.c field.c forecast.c formulate.c
    geometry.c host.c job.c link.c pipeline.c plan.c range.c resampling.c ring.c row_cache.c scan.c scan_files.c
    shifts.c sight.c simulate.c slabs.c specimen.c sweep.c truncation.c truth.c window.c worker.c write_trial.c)
target_link_libraries(fdk_recon PUBLIC fdk_config fdk_kernels)
add_subdirectory(align)
add_subdirectory(batch)
add_subdirectory(cluster)
add_subdirectory(correct)
add_subdirectory(resume)
add_subdirectory(validate)
add_subdirectory(watch)
