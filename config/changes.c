#include "config/changes.h"

#include "config/read/reader.h"

#include <stdlib.h>
#include <string.h>

/* A value is read into an empty config, which owns its lists, and its member is copied from there. */
struct changed_value {
    struct config config;
    struct changed_value *older;
};

bool config_change(struct config *copy, struct config_changes *changes, const char *name, cJSON *value,
                   struct error *error)
{
    const struct key *key = key_find(name);
    if (!key || !key->size || !key_decides_result(key)) {
        cJSON_Delete(value);
        return REFUSE(error, "%s is no key that a run can change", name);
    }
    /* json_number() stores text, which the reader would not take for a number. */
    char *text = value ? cJSON_PrintUnformatted(value) : NULL;
    cJSON_Delete(value);
    value = text ? cJSON_Parse(text) : NULL;
    cJSON_free(text);
    changes->values = changes->values ? changes->values : cJSON_CreateObject();
    cJSON_DeleteItemFromObjectCaseSensitive(changes->values, name);
    changes->values = json_with(changes->values, name, value);
    struct changed_value *changed = changes->values ? malloc(sizeof *changed) : NULL;
    if (!changed)
        return OUT_OF_MEMORY(error, name);
    *changed = (struct changed_value){{.folder = copy->folder}, changes->newest};
    changes->newest = changed;
    struct reader reader = {.config = &changed->config, .error = error};
    if (!key->kind->read(&reader, key, value, &changed->config))
        return WITHIN(error, "%s", name);
    memcpy(member_to_write(key, copy), member_to_read(key, &changed->config), key->size);
    if (key->kind == &kind_number_or_auto)
        memcpy((char *)copy + key->flag_offset, (char *)&changed->config + key->flag_offset,
               sizeof(enum origin));
    else if (key->flag_offset)
        *((bool *)copy + key->flag_offset) = true;
    return true;
}

void config_changes_free(struct config_changes *changes)
{
    while (changes->newest) {
        struct changed_value *changed = changes->newest;
        changes->newest = changed->older;
        members_free(&changed->config);
        free(changed);
    }
    cJSON_Delete(changes->values);
    changes->values = NULL;
}
