#include "config/scanner/images/listing.h"

#include "io/file/file.h"
#include "io/text/text_file.h"

#include <stdlib.h>
#include <string.h>

static bool keep_visible(void *names, const char *name, bool is_plain, struct error *error)
{
    (void)is_plain;
    return name[0] == '.' || text_list_take(names, strdup(name), error);
}

bool listing_read(const char *folder, struct text_list *names, struct error *error)
{
    const bool ok = folder_visit(folder, keep_visible, names, error);
    text_sort_naturally(names->items, names->count);
    return ok;
}

bool listing_find(const char *folder, const char *name, char **path, struct error *error)
{
    *path = path_within(folder, name);
    if (!*path || path_exists(*path))
        return *path || OUT_OF_MEMORY(error, "a path");
    free(*path);
    *path = NULL;

    struct text_list names = {0};
    bool ok = listing_read(folder, &names, error);
    for (int i = 0; ok && !*path && i < names.count; i++) {
        char *decoded = text_decode(names.items[i]);
        if (!decoded || strcasecmp(decoded, name) == 0)
            ok = (decoded && (*path = path_within(folder, names.items[i]))) || OUT_OF_MEMORY(error, "a path");
        free(decoded);
    }
    text_list_free(&names);
    return ok;
}

size_t name_stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot > name ? (size_t)(dot - name) : strlen(name);
}

size_t name_unnumbered_length(const char *name, size_t length)
{
    while (length && strchr(DIGITS, name[length - 1]))
        length--;
    return length;
}
