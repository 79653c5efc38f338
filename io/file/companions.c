#include "io/file/companions.h"

#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/image/formats/metaimage_header.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool companions_is_clutter(const char *name)
{
    return name[0] == '.' || text_ends_with(name, "Thumbs.db") || strcasecmp(name, "desktop.ini") == 0 ||
           text_ends_with(name, ":Zone.Identifier");
}

static bool is_named_as_thumbnail(const char *path)
{
    static const char *const words[] = {"thumb", "preview"};
    for (const char *at = path_name(path); *at; at++)
        for (int i = 0; i < COUNT_OF(words); i++)
            if (strncasecmp(at, words[i], strlen(words[i])) == 0)
                return true;
    return false;
}

static uint64_t bytes_of(const char *path)
{
    struct file_status status;
    return os_status(path, &status) ? status.bytes : 0;
}

/* A name alone proves nothing, since the sample may be a thumb. Thumbnails are also no more numerous than the
 * other files, and smaller. */
static void drop_thumbnails(struct text_list *paths)
{
    int named_count = 0, kept = 0;
    for (int i = 0; i < paths->count; i++)
        named_count += is_named_as_thumbnail(paths->items[i]);
    if (named_count == 0 || named_count > paths->count / 2)
        return;
    uint64_t largest_bytes = 0;
    for (int i = 0; i < paths->count; i++)
        if (!is_named_as_thumbnail(paths->items[i]))
            largest_bytes = size_max(largest_bytes, bytes_of(paths->items[i]));
    for (int i = 0; i < paths->count; i++) {
        if (is_named_as_thumbnail(paths->items[i]) && bytes_of(paths->items[i]) < largest_bytes)
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

/* A header that cannot be read is refused here, or its data file would be taken for a stray. */
static bool drop_data_files(struct text_list *paths, struct error *error)
{
    int header_count = 0;
    for (int i = 0; i < paths->count; i++)
        header_count += text_ends_with(paths->items[i], ".mhd");
    if (header_count == paths->count)
        return true;

    struct text_list data_paths = {0};
    bool ok = true;
    for (int i = 0; ok && i < paths->count; i++) {
        const char *path = paths->items[i];
        struct metaimage_header header;
        if (text_ends_with(path, ".mhd"))
            ok = metaimage_read_header(path, &header, error) &&
                 (!header.data_name[0] ||
                  text_list_take(&data_paths, metaimage_data_path(path, &header), error));
    }
    ok = ok && file_set_exclude(paths, &data_paths, error);
    text_list_free(&data_paths);
    return ok;
}

bool companions_drop(struct text_list *paths, struct error *error)
{
    drop_thumbnails(paths);
    return drop_data_files(paths, error);
}
