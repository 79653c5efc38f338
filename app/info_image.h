/* What `fdkrecon info` says of an image or a stack of them. */
#ifndef FDK_APP_INFO_IMAGE_H
#define FDK_APP_INFO_IMAGE_H

#include "app/console.h"

/* Reads the file as a reconstruction would, so what passes here can be used there. */
bool info_image(const char *path, struct console *console, struct error *error);

#endif
