/* What `fdkrecon info` says of an image, a stack of them, or a volume. */
#ifndef FDK_APP_COMMANDS_INFO_IMAGE_H
#define FDK_APP_COMMANDS_INFO_IMAGE_H

#include "app/console.h"

/* `path` is a file, a folder or a pattern. It is read as a reconstruction would read it, but what would only
 * unfit it for a scan, such as a gap in the numbering, is a warning. */
bool info_image(const char *path, struct console *console, struct error *error);

#endif
