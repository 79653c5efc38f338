/* The scans of a batch, from what its command line names. */
#ifndef FDK_RUN_BATCH_SCAN_LIST_H
#define FDK_RUN_BATCH_SCAN_LIST_H

#include "core/observer.h"
#include "core/text.h"

/* Adds the paths in a list's text: one a line, relative to `folder`, perhaps in quotes. Blank lines and those
 * that start with # are passed over. */
bool scan_list_parse(const char *text, const char *folder, struct text_list *paths, struct error *error);

/* Each word is a config, a scanner's file or its folder, or a list of those. A scan that is named twice is
 * kept once. Free the paths in any case. */
bool scan_list_read(const char *const *words, int word_count, const struct observer *observer,
                    struct text_list *paths, struct error *error);

/* A new string that is the same however a path is spelled, whether or not it exists yet. */
char *scan_list_canonical_path(const char *path);

#endif
