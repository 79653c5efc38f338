target_sources(fdk_recon PRIVATE attempt.c charter.c earlier.c fingerprint.c intact.c ledger.c relay.c)
target_link_libraries(fdk_recon PRIVATE ZLIB::ZLIB)
