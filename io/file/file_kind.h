/* Tells what a file is by its signature, so that a refusal can name it. */
#ifndef FDK_IO_FILE_FILE_KIND_H
#define FDK_IO_FILE_FILE_KIND_H

#include "io/file/file.h"

struct file_kind {
    const char *name;   /* with its article: "a DICOM file" */
    const char *advice; /* how to get at what it holds; NULL for the images that can be read */
};

/* Gives NULL for text, bare pixels and whatever else has no known signature. */
bool file_kind_find(const struct input_file *file, const struct file_kind **kind, struct error *error);

#endif
