#include "run/batch/scan_list.h"

#include "config/scanner/import.h"
#include "io/file/file.h"
#include "io/file/file_set.h"
#include "io/text/text_file.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* The second is a no-break space, which text pasted from web pages often contains. */
static const char *const BLANKS[] = {" ", "\xC2\xA0", "\t"};

static size_t blank_length(const char *start, const char *end, bool is_at_end)
{
    for (int i = 0; i < COUNT_OF(BLANKS); i++) {
        const size_t length = strlen(BLANKS[i]);
        if ((size_t)(end - start) >= length &&
            memcmp(is_at_end ? end - length : start, BLANKS[i], length) == 0)
            return length;
    }
    return 0;
}

/* Lists that were written on Windows separate folders with backslashes. */
static char *path_of_line(const char *folder, const char *start, const char *end)
{
    char *line = strndup(start, (size_t)(end - start)), *path = line ? path_within(folder, line) : NULL;
    if (path && strchr(line, '\\') && !path_exists(path)) {
        for (char *slash = strchr(line, '\\'); slash; slash = strchr(slash, '\\'))
            *slash = '/';
        free(path);
        path = path_within(folder, line);
    }
    free(line);
    return path;
}

bool scan_list_parse(const char *text, const char *folder, struct text_list *paths, struct error *error)
{
    while (*text) {
        const char *start = text, *end = text + strcspn(text, "\n");
        text = end + (*end == '\n');
        for (size_t length; (length = blank_length(start, end, false));)
            start += length;
        for (size_t length; (length = blank_length(start, end, true));)
            end -= length;
        if (start == end || *start == '#')
            continue;
        const bool is_quoted = end - start > 2 && strchr("\"'", *start) && end[-1] == *start;
        if (!text_list_take(paths, path_of_line(folder, start + is_quoted, end - is_quoted), error))
            return false;
    }
    return true;
}

/* An argument that is not a readable list is added as a scan. If it is invalid, only that scan fails, and the
 * batch goes on. */
static bool add_argument(const char *argument, struct text_list *paths, struct error *error)
{
    char *text = NULL;
    const bool may_be_list =
        !text_ends_with(argument, ".json") && !path_is_folder(argument) && !import_is_scanner_file(argument);
    const bool is_read = may_be_list && text_file_read(argument, &text, error);
    if (may_be_list && !is_read && error->kind == ERROR_FAILED)
        return false;
    if (!is_read || text[strspn(text, " \t\n")] == '{') {
        free(text);
        return text_list_take(paths, strdup(argument), error);
    }
    const int count_before = paths->count;
    char *folder = path_parent(argument);
    const bool ok =
        (folder || OUT_OF_MEMORY(error, "a path")) && scan_list_parse(text, folder, paths, error) &&
        (paths->count > count_before ||
         REFUSE(error, "the list %s names no scan; give one config or scanner file per line", argument));
    free(folder);
    free(text);
    return ok;
}

char *scan_list_canonical_path(const char *path)
{
    char *whole = path_resolve(path[0] == '/' ? "/" : ".");
    while (whole && *(path += strspn(path, "/"))) {
        const int length = (int)strcspn(path, "/");
        char *longer = text_format("%s%s%.*s", whole, whole[1] ? "/" : "", length, path);
        char *real = longer ? path_resolve(longer) : NULL;
        if (longer && !real && length <= 2 && (int)strspn(path, ".") == length)
            real = length == 1 ? strdup(whole) : path_parent(whole);
        free(whole);
        whole = real ? real : longer;
        if (real)
            free(longer);
        path += length;
    }
    return whole;
}

/* The key by which duplicates are found. A config's relative paths start from the folder that holds its name,
 * so symbolic links to one config from two folders are two different scans. */
static char *identity_of(const char *path)
{
    if (path_is_folder(path))
        return scan_list_canonical_path(path);
    char *parent = path_parent(path), *folder = parent ? scan_list_canonical_path(parent) : NULL;
    char *identity = folder ? path_within(folder, path_name(path)) : NULL;
    free(folder);
    free(parent);
    return identity;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Adds the identity to a search tree, and takes ownership of it. */
static bool remember(void **identities, char *identity, bool *is_new, struct error *error)
{
    char *const *kept = identity ? tsearch(identity, identities, compare_texts) : NULL;
    *is_new = kept && *kept == identity;
    if (!*is_new)
        free(identity);
    return kept || OUT_OF_MEMORY(error, "a list of scans");
}

bool scan_list_read(const char *const *arguments, int argument_count, const struct observer *observer,
                    struct text_list *paths, struct error *error)
{
    struct text_list named = {0};
    void *identities = NULL;
    bool ok = true;
    for (int i = 0; ok && i < argument_count; i++)
        ok = add_argument(arguments[i], &named, error);
    for (int i = 0; ok && i < named.count; i++) {
        bool is_new = false;
        ok = remember(&identities, identity_of(named.items[i]), &is_new, error);
        if (ok && !is_new)
            observer_note(observer, NOTE_NOTICE,
                          "%s is listed more than once, and is reconstructed only once", named.items[i]);
        else
            ok = ok && text_list_take(paths, strdup(named.items[i]), error);
    }
    tdestroy(identities, free);
    text_list_free(&named);
    return ok;
}
