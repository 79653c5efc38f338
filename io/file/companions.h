/* Files that lie among a scan's images and are not images of it. Private to this layer. */
#ifndef FDK_IO_FILE_COMPANIONS_H
#define FDK_IO_FILE_COMPANIONS_H

#include "core/text.h"

/* Hidden files, and what file managers leave beside the data. */
bool companions_is_clutter(const char *name);

/* Drops thumbnails, and the files in which the listed .mhd headers keep their pixels. */
bool companions_drop(struct text_list *paths, struct error *error);

#endif
