/* Writes the tables of docs/config.md. */
#include "config/kinds/kinds.h"
#include "config/reference/reference.h"

#include <stdio.h>
#include <stdlib.h>

static const char *default_words(const struct key *key)
{
    if (key->default_words)
        return key->default_words;
    switch (key->need) {
    case NEED_NEVER:
        return "none";
    case NEED_WITHOUT_POSES:
        return "required without poses";
    case NEED_WITHOUT_VECTORS:
        return "required without `vectors`";
    case NEED_TO_RECONSTRUCT:
        return "required to reconstruct";
    case NEED_TO_SIMULATE:
        return "required to simulate";
    default:
        return "required";
    }
}

/* Every fprintf is checked, since that is the only place where a memory stream reports that it cannot grow.
 */
static bool write_tables(FILE *stream)
{
    bool ok = true;
    for (const struct key *key = config_keys; key->name; key++) {
        if (key_is_in(key, "") && key->kind == &kind_section) {
            ok &= 0 < fprintf(stream,
                              "%s## %s\n\n%s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n",
                              ftell(stream) > 0 ? "\n" : "", key->name, key->help);
        } else if (!key_is_in(key, "")) {
            const char *tick = key->default_json ? "`" : "";
            ok &= 0 < fprintf(stream, "| `%s` | %s | %s%s%s | %s |\n", key->name,
                              key->kind->describe(key).text, tick,
                              key->default_json ? key->default_json : default_words(key), tick, key->help);
        }
    }
    for (const struct key *key = config_keys; key->name; key++)
        if (key_is_in(key, "") && key->kind != &kind_section)
            ok &= 0 < fprintf(stream, "\n## %s\n\n%s\n", key->name, key->help);
    return ok;
}

char *config_describe_keys(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    const bool is_whole = write_tables(stream);
    if (fclose(stream) == 0 && is_whole)
        return text;
    free(text);
    return NULL;
}
