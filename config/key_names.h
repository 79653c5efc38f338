/* Tells right names of keys from wrong ones, and guesses what a wrong one meant. */
#ifndef FDK_CONFIG_KEY_NAMES_H
#define FDK_CONFIG_KEY_NAMES_H

#include "core/error.h"

/* Refuses `leaf` unless it names a key of that scope, or a note. The caller says where it was found. */
bool key_check_leaf(const char *scope, const char *leaf, struct error *error);

/* Likewise for each part of a dotted name. */
bool key_check_name(const char *name, struct error *error);

#endif
