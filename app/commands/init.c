/* `fdkrecon init`: prints a draft config for a scanner file or a folder of images. */
#include "app/commands/commands.h"
#include "config/draft.h"

#include <stdio.h>

/* The config is JSON already, so --json changes nothing. Paths are printed byte for byte, even if they are
 * not valid UTF-8. */
bool command_init(const char *path, struct console *console, struct error *error)
{
    cJSON *document = NULL;
    bool ok = draft_config(path, console->options->settings, console->options->setting_count,
                           &console->observer, &document, error);
    char *text = ok ? cJSON_Print(document) : NULL;
    ok = ok && (text || OUT_OF_MEMORY(error, "the config"));
    /* cJSON indents with tabs; replace them with spaces. Tabs within strings are escaped, and so are safe. */
    for (const char *at = text; at && *at; at++) {
        if (*at == '\t')
            fputs(at[-1] == ':' ? " " : "  ", stdout);
        else
            putchar(*at);
    }
    if (ok)
        putchar('\n');
    cJSON_free(text);
    cJSON_Delete(document);
    return ok;
}
