/* Reads scanner files made of [sections] and key=value lines. Names are compared with token_equals(). */
#ifndef FDK_CONFIG_SCANNER_PARSE_INI_H
#define FDK_CONFIG_SCANNER_PARSE_INI_H

#include "config/scanner/importer.h"

struct ini_entry {
    const char *section, *key, *value;
    int line;
    bool is_read;
};

struct ini {
    struct ini_entry *entries;
    int count;
};

/* Parses `text`, which it modifies, and passes the entries to `read_keys`. Lines that are neither a section
 * nor a key are ignored. */
typedef bool (*ini_key_reader)(const struct ini *ini, struct import *import, struct error *error);
bool ini_import(char *text, ini_key_reader read_keys, struct import *import, struct error *error);

bool ini_has_section(const struct ini *ini, const char *section);

/* "" if the key is absent. If it is repeated the last value is used, since vendors' programs append to these
 * files. */
const char *ini_text(const struct ini *ini, const char *section, const char *key);

static inline bool ini_is_on(const struct ini *ini, const char *section, const char *key)
{
    return token_is_on(ini_text(ini, section, key));
}

/* A number to read. Set either `number` or `count`; it keeps its value if an optional key is absent or empty.
 */
struct ini_field {
    const char *section, *key;
    double *number;
    int *count;
    enum { INI_OPTIONAL, INI_NEEDED, INI_POSITIVE } need; /* a positive one is needed too */
};

/* `fields` ends with one that has no key. A needed key that is repeated with another value is refused. */
bool ini_read_fields(const struct ini *ini, const struct ini_field *fields, struct error *error);

/* Warns of each key in the section that has not been read, whose name suggests geometry, and whose value is
 * not zero or off. `harmless` lists prefixes of keys to ignore, in the form of token_fold(), and ends with
 * NULL. */
void ini_report_unread(const struct ini *ini, const char *section, const char *const *harmless,
                       struct import *import);

/* For a field that cannot be applied: unless it is absent, off or 0, the config must give the key `name`.
 * `advice` says what to write there. */
void ini_require_key(const struct ini *ini, const char *section, const char *key, const char *name,
                     const char *advice, struct import *import);

#endif
