#include "config/upgrade.h"

#include "config/keys.h"

/* Takes `value`, and adds it unless the object has that member. */
static bool add_if_absent(cJSON *object, const char *name, cJSON *value)
{
    const bool is_present = cJSON_GetObjectItemCaseSensitive(object, name);
    if (value && !is_present && cJSON_AddItemToObject(object, name, value))
        return true;
    cJSON_Delete(value);
    return is_present;
}

static bool upgrade_key(cJSON *document, const struct key *key, cJSON *asked)
{
    const struct short_text scope = text_short("%.*s", (int)(key_leaf(key) - key->name - 1), key->name);
    cJSON *section = cJSON_GetObjectItemCaseSensitive(document, scope.text);
    cJSON *old_default = cJSON_Parse(key->format_1_json);
    bool ok = old_default;
    /* The rigid scanner's keys are absent where poses replace them. */
    if (ok && cJSON_IsObject(section) && !key->rigid_only)
        ok = add_if_absent(section, key_leaf(key), cJSON_Duplicate(old_default, true));
    if (ok && asked && cJSON_Compare(json_find(document, key->name), old_default, true))
        ok = add_if_absent(asked, key->name, cJSON_CreateNull());
    cJSON_Delete(old_default);
    return ok;
}

bool upgrade_saved_config(cJSON *document, struct error *error)
{
    if (json_number_of(document, "_format") != 1 || !json_find(document, "_made_by"))
        return true;
    cJSON *asked = cJSON_GetObjectItemCaseSensitive(document, "_asked");
    asked = cJSON_IsObject(asked) ? asked : NULL;
    bool ok = true;
    for (const struct key *key = config_keys; ok && key->name; key++)
        ok = !key->format_1_json || upgrade_key(document, key, asked);
    return ok || OUT_OF_MEMORY(error, "a saved config");
}
