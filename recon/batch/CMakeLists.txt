target_sources(fdk_recon PRIVATE finished.c kit.c scan_list.c share.c)
