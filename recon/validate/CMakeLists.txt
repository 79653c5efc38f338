target_sources(fdk_recon PRIVATE edge.c expect.c grade.c inspect.c scratch.c)
