#include "config/read/settings.h"

#include "config/read/reader.h"

#include <stdlib.h>
#include <string.h>

static bool parse_value(const char *text, cJSON **value, struct error *error)
{
    struct error syntax;
    if (json_parse(text, value, &syntax))
        return true;
    if (syntax.kind == ERROR_FAILED)
        return OUT_OF_MEMORY(error, "a setting");
    /* A mistyped object must not pass for a file's name. "[" is let through, since a pattern may start with
     * it. */
    if (text[0] == '{' || text[0] == '"')
        return REFUSE(
            error,
            "the value is not valid JSON: %s (a shell drops double quotes unless single ones surround them)",
            syntax.message);
    *value = cJSON_CreateString(text);
    return *value || OUT_OF_MEMORY(error, "a setting");
}

/* Moves `*object` to its member, which becomes an empty object if it is absent or null. */
static bool enter(cJSON **object, const char *name, struct error *error)
{
    const cJSON *member = cJSON_GetObjectItemCaseSensitive(*object, name);
    if (!member || cJSON_IsNull(member)) {
        if (!json_put(*object, name, cJSON_CreateObject()))
            return OUT_OF_MEMORY(error, "a setting");
    } else if (!cJSON_IsObject(member)) {
        return REFUSE(error, "%s is %s, which holds no keys; set it as a whole", name,
                      json_show(member).text);
    }
    *object = cJSON_GetObjectItemCaseSensitive(*object, name);
    return true;
}

static bool is_dotted_name(const char *name)
{
    enum { LONGEST = 200 }; /* this also limits the nesting */
    const size_t length = strlen(name);
    return length > 0 && length <= LONGEST && name[0] != '.' && name[length - 1] != '.' &&
           !strstr(name, "..");
}

/* Sets or removes the key with this dotted name. Takes ownership of `value`, and modifies `name`. */
static bool store(cJSON *document, char *name, cJSON *value, struct error *error)
{
    /* Removing a misspelled key would leave nothing for the reader to refuse, so the name is checked here. */
    const bool removes = cJSON_IsNull(value);
    bool ok = true;
    if (!removes || json_find(document, name)) {
        cJSON *object = document;
        char *rest = name;
        const char *part = strsep(&rest, ".");
        for (; ok && rest; part = strsep(&rest, "."))
            ok = enter(&object, part, error);
        if (ok && !removes)
            return json_put(object, part, value) || OUT_OF_MEMORY(error, "a setting");
        if (ok)
            cJSON_DeleteItemFromObjectCaseSensitive(object, part);
    } else {
        ok = key_check_name(name, error);
    }
    cJSON_Delete(value);
    return ok;
}

static bool apply(const char *setting, cJSON *document, struct error *error)
{
    const size_t length = strcspn(setting, "=");
    char *name = strndup(setting, length);
    if (!name)
        return OUT_OF_MEMORY(error, "a setting");
    cJSON *value = NULL;
    const bool ok =
        setting[length] && is_dotted_name(name)
            ? parse_value(setting + length + 1, &value, error) && store(document, name, value, error)
            : REFUSE(error, "expected section.key=value, as in filter.window=hann");
    free(name);
    return ok;
}

bool settings_apply(const char *const *settings, int count, cJSON *document, struct error *error)
{
    for (int i = 0; i < count; i++)
        if (!apply(settings[i], document, error))
            return WITHIN(error, "--set %s", json_excerpt(settings[i], strlen(settings[i])).text);
    return true;
}

bool setting_covers(const char *setting, const char *name)
{
    const size_t length = strcspn(setting, "=");
    return strncmp(setting, name, length) == 0 && (!name[length] || strchr(".[", name[length]));
}

bool setting_lies_within(const char *setting, const char *name)
{
    const size_t length = strlen(name);
    return strncmp(setting, name, length) == 0 && setting[length] == '.';
}
