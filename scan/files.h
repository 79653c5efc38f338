/* Which files are a scan's views, flats and darks, and whether they make a whole series. */
#ifndef FDK_SCAN_FILES_H
#define FDK_SCAN_FILES_H

#include "scan/scan.h"

/* Opens the scan's three series. */
bool scan_files_open(const struct config *config, struct pool *pool, const struct observer *observer,
                     struct scan *scan, struct error *error);

/* Only the flats and the darks. */
bool scan_files_open_fields(const struct config *config, struct pool *pool, struct scan *scan,
                            struct error *error);

#endif
