/* `--help` and its topics: the usage, the config keys, the JSON Schema, and the word list for completion. */
#include "app/commands/commands.h"

#include "app/options.h"
#include "config/reference/reference.h"
#include "config/scanner/import.h"

#include <stdio.h>
#include <string.h>

/* packaging/generate.cmake makes the man page from this text, and relies on its layout. */
static const char USAGE[] =
    "Reconstructs cone-beam CT scans with the FDK algorithm, on GPUs or the CPU.\n"
    "\n"
    "Usage:\n"
    "  fdkrecon CONFIG            reconstruct a scan, given a JSON config or a scanner file\n"
    "  fdkrecon batch CONFIG...   reconstruct many scans; a CONFIG may be a file that lists them\n"
    "  fdkrecon check CONFIG      check the config and files; estimate memory, disk space and time\n"
    "  fdkrecon align CONFIG      measure the centre of rotation, axis tilt and direction\n"
    "  fdkrecon calibrate CONFIG  fit the distances, offsets and detector angles to a scan of balls\n"
    "  fdkrecon simulate CONFIG   write the projections of a phantom or a volume file\n"
    "  fdkrecon validate CONFIG   reconstruct a phantom and measure the image quality\n"
    "  fdkrecon init PATH         print a draft config for a scanner file or a folder of images\n"
    "  fdkrecon info FILE         describe an image, a volume, a scanner file or a folder\n"
    "  fdkrecon compare A B       measure how volume A differs from volume B\n"
    "  fdkrecon devices           list the GPUs and the CPU\n"
    "\n"
    "Scanner files: %s.\n"
    "\n"
    "Options:\n"
    "  --set KEY=VALUE            override a config key, as in --set geometry.axis_offset_px=auto\n"
    "  --overwrite                replace an existing result\n"
    "  --resume                   continue an interrupted run, if there is one\n"
    "  --watch                    start while the scan is still being written\n"
    "  --json                     print the result as one JSON object\n"
    "  --quiet                    show only warnings and errors\n"
    "  --verbose                  also explain automatic choices, and show performance details\n"
    "  --sweep[=FROM:TO:STEP]     with align: draw a slice at several centres of rotation (PNG)\n"
    "  --ball-distance MM         with calibrate: the distance between the two farthest balls\n"
    "  --tolerance LIMIT          with compare: fail above this relative RMS; or rms=X, or max=X\n"
    "  --bandwidth                with devices: measure the transfer rate to and from each GPU\n"
    "  --help                     print this text\n"
    "  --help config              list the config keys\n"
    "  --help schema              print a JSON Schema of the config, for editors\n"
    "  --help words               list the commands, options and keys, for shell completion\n"
    "  --version                  print the version and the build options\n"
    "\n"
    "Exit status: 0 success; 1 run failed; 2 input refused; 128 + N stopped by signal N.\n";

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
    if (topic && strcmp(topic, "schema") == 0)
        return show_schema(error);
    if (topic && strcmp(topic, "words") == 0)
        return show_words(error);
    if (topic && strcmp(topic, "config") == 0)
        config_describe_keys(stdout);
    else
        printf(USAGE, import_formats(",\n").text);
    return true;
}
