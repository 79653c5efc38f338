target_sources(fdk_recon PRIVATE align.c beams.c contrast.c evidence.c fit.c halve.c locate.c mismatch.c plans.c row_offset.c
    seam.c search.c shadows.c sideways.c slots.c stack.c)

# These rely on the compiler's vectoriser, which does little at the -O2 of distributions' builds.
set_source_files_properties(beams.c stack.c ../attenuation.c TARGET_DIRECTORY fdk_recon
    PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>")
