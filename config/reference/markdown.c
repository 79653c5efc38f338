/* Writes the tables of docs/config.md. */
#include "config/kinds/kinds.h"
#include "config/reference/reference.h"

#include <stdio.h>

static const char *default_words(const struct key *key)
{
    if (key->default_words)
        return key->default_words;
    switch (key->need) {
    case NEED_NEVER:
        return "none";
    case NEED_WITHOUT_POSES:
        return "required without poses";
    case NEED_FOR_RIGID_CONE:
        return "required without poses, for a cone beam";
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

void config_describe_keys(FILE *stream)
{
    const char *gap = "";
    for (const struct key *key = config_keys; key->name; key++) {
        if (key_is_in(key, "") && key->kind == &kind_section) {
            fprintf(stream, "%s## %s\n\n%s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n", gap,
                    key->name, key->help);
            gap = "\n";
        } else if (!key_is_in(key, "")) {
            const char *tick = key->default_json ? "`" : "";
            fprintf(stream, "| `%s` | %s | %s%s%s | %s |\n", key->name, key_form(key).text, tick,
                    key->default_json ? key->default_json : default_words(key), tick, key->help);
        }
    }
    for (const struct key *key = config_keys; key->name; key++)
        if (key_is_in(key, "") && key->kind != &kind_section) {
            fprintf(stream, "\n## %s\n\n%s\n", key->name, key->help);
            for (int i = 0; key->choices && key->choices[i]; i++)
                fprintf(stream, "%s`%s`%s", i ? "" : "\nThe names are ", key->choices[i],
                        key->choices[i + 1] ? ", " : ".\n");
        }
}
