#include "config/scanner/parse/ini.h"

#include "config/json_value.h"

#include <stdlib.h>
#include <string.h>

/* A real file has about 200. */
enum { MOST_ENTRIES = 20000 };

static bool parse(char *text, struct ini *ini, struct error *error)
{
    *ini = (struct ini){0};
    int most = 1;
    for (const char *at = strchr(text, '='); at && most < MOST_ENTRIES; at = strchr(at + 1, '='))
        most++;
    ini->entries = calloc((size_t)most, sizeof *ini->entries);
    if (!ini->entries)
        return OUT_OF_MEMORY(error, "a scanner file");

    const char *section = "";
    for (int number = 1; text; number++) {
        char *line = token_trim(strsep(&text, "\n")), *equals = strchr(line, '=');
        if (line[0] == '[' && strchr(line, ']')) {
            *strchr(line, ']') = '\0';
            section = line + 1;
        } else if (equals && line[0] != ';' && line[0] != '#') {
            if (ini->count == most)
                return REFUSE(error, "the file has more than %d keys, which no scanner writes", MOST_ENTRIES);
            *equals = '\0';
            ini->entries[ini->count++] =
                (struct ini_entry){section, token_trim(line), token_trim(equals + 1), number, false};
        }
    }
    return true;
}

bool ini_import(char *text, ini_key_reader read_keys, struct import *import, struct error *error)
{
    struct ini ini;
    const bool ok = parse(text, &ini, error) && read_keys(&ini, import, error);
    free(ini.entries);
    return ok;
}

bool ini_has_section(const struct ini *ini, const char *section)
{
    for (int i = 0; i < ini->count; i++)
        if (token_equals(ini->entries[i].section, section))
            return true;
    return false;
}

/* The key's last entry, or NULL; it marks them all as read. `*other` becomes an earlier entry with a
 * different value, or NULL. */
static const struct ini_entry *find(const struct ini *ini, const char *section, const char *key,
                                    const struct ini_entry **other)
{
    const struct ini_entry *last = NULL;
    *other = NULL;
    for (int i = 0; i < ini->count; i++) {
        struct ini_entry *entry = &ini->entries[i];
        if (!token_equals(entry->key, key) || !token_equals(entry->section, section))
            continue;
        if (last && strcmp(last->value, entry->value) != 0)
            *other = last;
        entry->is_read = true;
        last = entry;
    }
    return last;
}

const char *ini_text(const struct ini *ini, const char *section, const char *key)
{
    const struct ini_entry *other = NULL, *entry = find(ini, section, key, &other);
    return entry ? entry->value : "";
}

static struct excerpt shown(const char *text)
{
    return json_excerpt(text, strlen(text));
}

static bool read_field(const struct ini *ini, const struct ini_field *field, struct error *error)
{
    const struct ini_entry *other = NULL, *entry = find(ini, field->section, field->key, &other);
    if (!entry || !entry->value[0])
        return field->need == INI_OPTIONAL ||
               REFUSE(error, "[%s] has no %s; the file may be cut short", field->section, field->key);
    if (other && field->need != INI_OPTIONAL)
        return REFUSE(error, "%s is %s in line %d, but %s in line %d; keep one", field->key,
                      shown(other->value).text, other->line, shown(entry->value).text, entry->line);
    double number = 0;
    const bool is_positive = field->need == INI_POSITIVE;
    if (!token_number(entry->value, &number) || (is_positive && number <= 0) ||
        (field->count && !is_count(number)))
        return REFUSE(error, "line %d: %s is \"%s\"; expected a %snumber%s", entry->line, field->key,
                      shown(entry->value).text, field->count ? "whole " : "",
                      field->count  ? " of at most 4 million"
                      : is_positive ? " above 0"
                                    : "");
    if (field->count)
        *field->count = (int)number;
    else
        *field->number = number;
    return true;
}

bool ini_read_fields(const struct ini *ini, const struct ini_field *fields, struct error *error)
{
    for (; fields->key; fields++)
        if (!read_field(ini, fields, error))
            return false;
    return true;
}

static bool suggests_geometry(const char *key)
{
    static const char *const WORDS[] = {"offset", "shift", "tilt",  "roll",   "rot",   "yaw",    "pitch",
                                        "skew",   "slant", "shear", "angle",  "angul", "axis",   "cent",
                                        "dist",   "srcto", "heli",  "spiral", "flip",  "mirror", "incl",
                                        "lamino", "curv",  "feed",  "foc"};
    for (int i = 0; i < COUNT_OF(WORDS); i++)
        if (strstr(key, WORDS[i]))
            return true;
    return false;
}

void ini_report_unread(const struct ini *ini, const char *section, const char *const *harmless,
                       struct import *import)
{
    for (int i = 0; i < ini->count; i++) {
        const struct ini_entry *entry = &ini->entries[i];
        const struct folded key = token_fold(entry->key);
        bool matters = !entry->is_read && token_equals(entry->section, section) &&
                       suggests_geometry(key.text) && !token_is_off(entry->value);
        for (const char *const *start = harmless; matters && *start; start++)
            matters = strncmp(key.text, *start, strlen(*start)) != 0;
        if (matters)
            import_report_unused(import, entry->key, entry->value);
    }
}

void ini_require_key(const struct ini *ini, const char *section, const char *key, const char *name,
                     const char *advice, struct import *import)
{
    const char *value = ini_text(ini, section, key);
    if (!token_is_off(value))
        import_require_key(import, name, "%s is %s, which cannot be applied; give %s (%s)", key,
                           shown(value).text, name, advice);
}
