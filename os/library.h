/* Loads shared libraries at run time. */
#ifndef FDK_OS_LIBRARY_H
#define FDK_OS_LIBRARY_H

#include <stdbool.h>

enum library_mode {
    LIBRARY_PRIVATE, /* stays loaded for good; its symbols are hidden from other libraries */
    LIBRARY_GLOBAL,  /* libraries that are loaded later can use its symbols */
};

/* Returns NULL on failure; library_failure() then says why. */
void *library_open(const char *name, enum library_mode mode);

/* Stores a symbol's address, or NULL, in `*pointer`, which is a pointer to a function or to data. */
bool library_find(void *library, const char *name, void *pointer);

/* The path of the program or the shared library that this code is part of, as a new string; NULL on failure.
 */
char *library_own_path(void);

/* Why this thread's last call failed. Valid until its next call. */
const char *library_failure(void);

#endif
