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

bool result_companion_remove(const char *output_path, const char *ending, struct error *error)
{
    char *path = result_companion_path(output_path, ending);
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    (unlink(path) == 0 || errno == ENOENT || errno == EISDIR || errno == ENAMETOOLONG ||
                     FILE_ERROR(error, errno, "remove", path));
    free(path);
    return ok;
}

bool result_file_replace(const char *path, const void *bytes, size_t count, struct error *error)
{
    char *partial = text_format("%s.partial~", path);
    if (!partial)
        return OUT_OF_MEMORY(error, "a path");
    unlink(partial);
    const int descriptor = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const bool ok =
        (descriptor >= 0 || FILE_ERROR(error, errno, "create", partial)) &&
        output_close(descriptor, path, output_write(descriptor, path, 0, bytes, count, error), error) &&
        (rename(partial, path) == 0 || FILE_ERROR(error, errno, "replace", path));
    if (!ok)
        unlink(partial);
    free(partial);
    return ok;
}

bool result_companion_save(const char *path, const void *bytes, size_t count, struct error *error)
{
    const bool ok = result_file_replace(path, bytes, count, error);
    if (!ok)
        unlink(path);
    return ok;
}
