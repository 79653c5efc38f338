#include "io/result_companion.h"

#include "core/text.h"
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

char *result_companion_path(const char *output_path, const char *ending)
{
    char *name = path_whole_name(output_path);
    char *path = name ? text_format("%s%s", name, ending) : NULL;
    free(name);
    return path;
}

bool result_companion_save(const char *path, const void *bytes, size_t count, struct error *error)
{
    char *partial = text_format("%s.partial", path);
    if (!partial)
        return OUT_OF_MEMORY(error, "a path");
    unlink(partial);
    const int descriptor = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool ok = (descriptor >= 0 || FILE_ERROR(error, errno, "create", partial)) &&
              output_write(descriptor, path, 0, bytes, count, error) && output_sync(descriptor, path, error);
    if (descriptor >= 0 && close(descriptor) != 0 && ok)
        ok = FILE_ERROR(error, errno, "write", path);
    ok = ok && (rename(partial, path) == 0 || FILE_ERROR(error, errno, "replace", path));
    if (!ok) {
        unlink(partial);
        unlink(path);
    }
    free(partial);
    return ok;
}
