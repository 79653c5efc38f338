#include "io/file/wildcards.h"

#include "io/file/file.h"
#include "io/file/file_set.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

struct level {
    const char *prefix; /* the way here, empty or with a final slash */
    const char *pattern, *rest;
    struct text_list *paths;
};

static bool match_below(const char *prefix, const char *rest, struct text_list *paths, struct error *error);

static bool take_name(const struct level *level, const char *name, bool is_plain, struct error *error)
{
    const size_t slashes = strspn(level->rest, "/");
    char *path = text_format("%s%s%.*s", level->prefix, name, (int)slashes, level->rest);
    struct path_facts facts = {.exists = true};
    bool ok = (path || OUT_OF_MEMORY(error, "a path")) && (is_plain || path_examine(path, &facts, error));
    if (ok && !slashes && facts.exists && !facts.is_folder)
        return text_list_take(level->paths, path, error);
    ok = ok && (!facts.is_folder || !level->rest[slashes] ||
                match_below(path, level->rest + slashes, level->paths, error));
    free(path);
    return ok;
}

static bool take_if_matching(void *context, const char *name, bool is_plain, struct error *error)
{
    const struct level *level = context;
    return fnmatch(level->pattern, name, FNM_PERIOD | FNM_NOESCAPE) != 0 ||
           take_name(level, name, is_plain, error);
}

/* A folder that is absent or closed to this user has no matches. */
static bool match_below(const char *prefix, const char *rest, struct text_list *paths, struct error *error)
{
    const size_t length = strcspn(rest, "/");
    char *pattern = strndup(rest, length);
    if (!pattern)
        return OUT_OF_MEMORY(error, "a pattern");
    struct level level = {prefix, pattern, rest + length, paths};
    const bool ok = strpbrk(pattern, WILDCARDS)
                        ? folder_visit(prefix[0] ? prefix : ".", take_if_matching, &level, error) ||
                              error->kind == ERROR_REFUSED
                        : take_name(&level, pattern, false, error);
    free(pattern);
    return ok;
}

bool wildcards_match(const char *path, size_t literal, struct text_list *paths, struct error *error)
{
    char *prefix = strndup(path, literal);
    const bool ok =
        (prefix || OUT_OF_MEMORY(error, "a pattern")) && match_below(prefix, path + literal, paths, error);
    free(prefix);
    return ok;
}
