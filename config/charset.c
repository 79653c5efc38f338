#include "config/charset.h"

#include "config/json_value.h"
#include "config/scanner/words.h"
#include "io/file/file.h"
#include "io/file/file_set.h"

#include <stdlib.h>
#include <string.h>

/* Whether it names files, or lies in a folder whose own name is not UTF-8, as a result may. */
static bool leads_somewhere(const char *folder, const char *path, const char *decoded)
{
    const struct file_set set = {folder, &path, 1, false};
    struct text_list found = {0};
    struct error ignored;
    const bool names_files = file_set_list(&set, &found, &ignored);
    text_list_free(&found);

    char *whole = path_within(folder, path), *parent = whole ? path_parent(whole) : NULL;
    const bool has_odd_folder =
        strncmp(path, decoded, (size_t)(path_name(path) - path)) != 0 && parent && path_is_folder(parent);
    free(parent);
    free(whole);
    return names_files || has_odd_folder;
}

bool charset_repair(cJSON *value, const char *folder, struct error *error)
{
    for (cJSON *child = value->child; child; child = child->next)
        if (!charset_repair(child, folder, error))
            return false;
    if (!cJSON_IsString(value))
        return true;
    const char *text = value->valuestring;
    char *decoded = words_decode(text);
    const bool ok = decoded && (strcmp(decoded, text) == 0 || leads_somewhere(folder, text, decoded) ||
                                cJSON_SetValuestring(value, decoded));
    free(decoded);
    return ok || OUT_OF_MEMORY(error, "a path");
}
