/* Picks a scan's images from a folder, and says what a folder without any holds instead. */
#ifndef FDK_IO_FILE_SCAN_FOLDER_H
#define FDK_IO_FILE_SCAN_FOLDER_H

#include "core/text.h"

/* These two append files in no order. They leave out hidden files, and clutter such as Thumbs.db. */

/* The files that are named as images or as raw files. */
bool scan_folder_list_images(const char *folder, struct text_list *paths, struct error *error);

/* The files that match the wildcards in `path`, whose first `literal` bytes are a folder's exact name. */
bool scan_folder_match(const char *path, size_t literal, struct text_list *paths, struct error *error);

/* These are for a folder in which no series of images was found. They refuse it by the name of what it holds
 * instead: the first a series of other files, the second also a single file of a known kind. */
bool scan_folder_check_series(const char *folder, struct error *error);
bool scan_folder_check_files(const char *folder, struct error *error);

#endif
