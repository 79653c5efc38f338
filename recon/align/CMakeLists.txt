target_sources(fdk_recon PRIVATE align.c beams.c evidence.c fit.c mismatch.c search.c slots.c stack.c)
