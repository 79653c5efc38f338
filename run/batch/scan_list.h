/* Expands the arguments of the batch command into a list of scans. */
#ifndef FDK_RUN_BATCH_SCAN_LIST_H
#define FDK_RUN_BATCH_SCAN_LIST_H

#include "core/observer.h"
#include "core/text.h"

/* Parses a list file: one path per line, relative to `folder`, optionally in quotes. Blank lines and lines
 * that start with # are skipped. */
bool scan_list_parse(const char *text, const char *folder, struct text_list *paths, struct error *error);

/* Each argument is a config, a scanner's file or its folder, or a list file of those. Duplicate scans are
 * dropped. The caller frees the paths in any case. */
bool scan_list_read(const char *const *arguments, int argument_count, const struct observer *observer,
                    struct text_list *paths, struct error *error);

/* The absolute path with links resolved, as a new string. Unlike realpath(), this also works for a path that
 * does not exist yet. */
char *scan_list_canonical_path(const char *path);

#endif
