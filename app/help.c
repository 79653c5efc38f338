#include "app/help.h"

#include "app/options.h"
#include "config/config.h"
#include "config/schema.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool show_keys(struct error *error)
{
    char *keys = config_describe_keys();
    if (!keys)
        return OUT_OF_MEMORY(error, "the list of keys");
    fputs(keys, stdout);
    free(keys);
    return true;
}

static bool show_schema(struct error *error)
{
    cJSON *schema = schema_of_config();
    char *text = schema ? cJSON_Print(schema) : NULL;
    cJSON_Delete(schema);
    if (!text)
        return OUT_OF_MEMORY(error, "the schema");
    puts(text);
    cJSON_free(text);
    return true;
}

static void show_choices(const cJSON *form)
{
    if (json_is_word(json_find(form, "type"), "boolean"))
        fputs(" true false", stdout);
    const cJSON *choices = json_find(form, "enum");
    for (const cJSON *choice = choices ? choices->child : NULL; choice; choice = choice->next)
        printf(" %s", cJSON_IsFalse(choice) ? "false" : choice->valuestring);
}

/* A shell's completion reads these lines: "command NAME", "options NAME OPTION..." with "-" for no command,
 * and "key NAME CHOICE...". */
static bool show_words(struct error *error)
{
    for (enum command command = 0; options_command_name(command); command++) {
        const char *name = options_command_name(command);
        if (name[0])
            printf("command %s\n", name);
        printf("options %s %s\n", name[0] ? name : "-", options_of_command(command).text);
    }
    for (const struct key *key = config_keys; key->name; key++) {
        cJSON *forms = schema_forms(key);
        if (!forms)
            return OUT_OF_MEMORY(error, "the list of keys");
        printf("key %s", key->name);
        for (const cJSON *form = forms->child; form; form = form->next)
            show_choices(form);
        putchar('\n');
        cJSON_Delete(forms);
    }
    return true;
}

bool help_show(const char *topic, struct error *error)
{
    if (topic && strcmp(topic, "config") == 0)
        return show_keys(error);
    if (topic && strcmp(topic, "schema") == 0)
        return show_schema(error);
    if (topic && strcmp(topic, "words") == 0)
        return show_words(error);
    fputs(options_help(), stdout);
    return true;
}
