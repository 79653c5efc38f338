/* `fdkrecon info` for an image, a series of images, or a volume. */
#ifndef FDK_APP_COMMANDS_INFO_IMAGE_H
#define FDK_APP_COMMANDS_INFO_IMAGE_H

#include "app/console.h"

/* `path` is a file, a folder or a pattern. It is read as a reconstruction would read it, but problems that
 * matter only for a scan, such as a gap in the numbering, are just warnings. */
bool info_image(const char *path, struct console *console, struct error *error);

#endif
