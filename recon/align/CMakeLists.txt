target_sources(fdk_recon PRIVATE align.c beams.c contrast.c evidence.c fit.c halve.c locate.c mismatch.c plans.c search.c shadows.c sideways.c slots.c stack.c)
