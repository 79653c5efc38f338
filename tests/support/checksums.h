/* Compares computed volumes with the checksums in tests/checksums/, so that no change of a single bit goes
 * unnoticed. */
#ifndef FDK_TESTS_SUPPORT_CHECKSUMS_H
#define FDK_TESTS_SUPPORT_CHECKSUMS_H

#include <stddef.h>

/* Compares the bytes' checksum with the line `name` of tests/checksums/`list`.txt. Where the variable
 * FDK_RECORD_CHECKSUMS names a folder, the line is appended to that list there instead. */
void expect_checksum(const char *list, const char *name, const void *bytes, size_t count);

#endif
