#include "config/key_names.h"

#include "config/json_value.h"
#include "config/keys.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    SLIP_EDITS = 2, /* more than these are a guess at the name, not a slip of the hand */
    SHORT_WORD = 4,
};

/* Counts edits, but a name that only lacks an end, or has another unit, counts as a slip. */
static int name_distance(const char *written, const struct key *key)
{
    const char *leaf = key_leaf(key), *unit = strrchr(leaf, '_');
    const size_t stem_length = unit ? (size_t)(unit - leaf) : strlen(leaf);
    const int edits = text_edit_distance(written, leaf);
    const bool shares_stem = strncasecmp(written, leaf, stem_length) == 0 ||
                             (strlen(written) >= SHORT_WORD && strcasestr(leaf, written));
    return shares_stem && edits > SLIP_EDITS ? SLIP_EDITS : edits;
}

/* Among the keys of a scope, or among all if it is NULL. */
static const struct key *nearest_key(const char *scope, const char *written, int *distance)
{
    const struct key *nearest = NULL;
    *distance = INT_MAX;
    for (const struct key *key = config_keys; key->name; key++)
        if ((!scope || key_is_in(key, scope)) && name_distance(written, key) < *distance) {
            nearest = key;
            *distance = name_distance(written, key);
        }
    return nearest;
}

bool key_check_leaf(const char *scope, const char *leaf, struct error *error)
{
    if (json_is_note(leaf))
        return true;
    char choices[512] = "";
    for (const struct key *key = config_keys; key->name; key++)
        if (key_is_in(key, scope)) {
            if (strcmp(key_leaf(key), leaf) == 0)
                return true;
            text_append(choices, sizeof choices, "%s%s", choices[0] ? ", " : "", key_leaf(key));
        }

    if (strchr(leaf, '.') && key_find(leaf))
        return REFUSE(error, "unknown key; in a file, nest objects in place of dots: {\"%.*s\": {...}}",
                      (int)strcspn(leaf, "."), leaf);
    int here_distance, anywhere_distance;
    const struct key *here = nearest_key(scope, leaf, &here_distance);
    const struct key *anywhere = nearest_key(NULL, leaf, &anywhere_distance);
    if (!here)
        return REFUSE(error, "unknown key; %s holds no keys", scope);
    /* A short word lies near some key by chance, so it points elsewhere only if it matches exactly. */
    const int edits_elsewhere = strlen(leaf) > SHORT_WORD && here_distance > SLIP_EDITS ? SLIP_EDITS : 0;
    if (anywhere && anywhere_distance < here_distance && anywhere_distance <= edits_elsewhere)
        return REFUSE(error, "unknown key in this place; did you mean %s?", anywhere->name);
    if (here_distance <= SLIP_EDITS && strlen(leaf) > SHORT_WORD)
        return REFUSE(error, "unknown key; did you mean %s?", here->name);
    /* One edit may be a slip in a short word too, but it is less sure. */
    char guess[128] = ".";
    if (strlen(leaf) >= SHORT_WORD - 1 &&
        (here_distance <= 1 || strcasestr(key_leaf(here), leaf) == key_leaf(here)))
        snprintf(guess, sizeof guess, "; did you mean %s?", here->name);
    return REFUSE(error, "unknown key%s The keys here are %s; a note's name starts with _", guess, choices);
}

bool key_check_name(const char *name, struct error *error)
{
    for (const char *part = name;; part++) {
        const int length = (int)strcspn(part, ".");
        char scope[256], leaf[256];
        snprintf(scope, sizeof scope, "%.*s", part > name ? (int)(part - name) - 1 : 0, name);
        snprintf(leaf, sizeof leaf, "%.*s", length, part);
        part += length;
        if (!key_check_leaf(scope, leaf, error))
            return WITHIN(error, "%.*s", (int)(part - name), name);
        if (!*part || json_is_note(leaf))
            return true;
    }
}
