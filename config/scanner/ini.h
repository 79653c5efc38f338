/* Files of [sections] and key=value lines. Names compare as words_agree() has it. */
#ifndef FDK_CONFIG_SCANNER_INI_H
#define FDK_CONFIG_SCANNER_INI_H

#include "config/scanner/import.h"

struct ini_entry {
    const char *section, *key, *value;
    int line;
    bool is_read;
};

struct ini {
    struct ini_entry *entries;
    int count;
};

/* Cuts `text` up, and points into it. Lines that are neither a section nor a key are passed over. Free the
 * result whether or not this succeeds. */
bool ini_parse(char *text, struct ini *ini, struct error *error);
void ini_free(struct ini *ini);

bool ini_has_section(const struct ini *ini, const char *section);

/* "" if the key is absent. Of repeated keys the last counts: programs append to these files. */
const char *ini_text(const struct ini *ini, const char *section, const char *key);

static inline bool ini_is_on(const struct ini *ini, const char *section, const char *key)
{
    return words_mean_yes(ini_text(ini, section, key));
}

/* One of `number` and `count` is set. It keeps its value where an optional key is absent or empty. */
struct ini_field {
    const char *section, *key;
    double *number;
    int *count;
    enum { INI_OPTIONAL, INI_NEEDED, INI_POSITIVE } need; /* the last is needed too */
};

/* `fields` ends with one that has no key. A needed key that is repeated with another value is refused. */
bool ini_read_fields(const struct ini *ini, const struct ini_field *fields, struct error *error);

/* Warns of the section's keys that nothing has read, that sound like geometry and that ask for something.
 * Keys that start with one of `harmless`, which is folded and ends with NULL, are left out. */
void ini_report_unread(const struct ini *ini, const char *section, const char *const *harmless,
                       struct import *import);

/* For an optional field that cannot be applied: unless it is absent, off or 0, the config must have `name`.
 * `advice` says what to write there. */
void ini_require_key(const struct ini *ini, const char *section, const char *key, const char *name,
                     const char *advice, struct import *import);

#endif
