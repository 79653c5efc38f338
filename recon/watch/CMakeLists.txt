target_sources(fdk_recon PRIVATE arrival.c inbox.c lookout.c scanner_wait.c watch.c)
target_link_libraries(fdk_recon PRIVATE ZLIB::ZLIB)
