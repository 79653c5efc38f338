target_sources(fdk_recon PRIVATE align.h)
