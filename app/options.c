#include "app/options.h"

#include "core/size.h"
#include "core/text.h"
#include "os/file.h"

#include <stdlib.h>
#include <string.h>

static const char *const COMMAND_NAMES[] = {
    [COMMAND_RECONSTRUCT] = "",      [COMMAND_CHECK] = "check",        [COMMAND_ALIGN] = "align",
    [COMMAND_SIMULATE] = "simulate", [COMMAND_VALIDATE] = "validate",  [COMMAND_INIT] = "init",
    [COMMAND_INFO] = "info",         [COMMAND_COMPARE] = "compare",    [COMMAND_DEVICES] = "devices",
    [COMMAND_BATCH] = "batch",       [COMMAND_CALIBRATE] = "calibrate"};

enum { EVERY_COMMAND = -1 };

static const struct flag {
    const char *name;
    size_t member;
    int commands; /* a bit for each command that accepts it */
} FLAGS[] = {
    {"--overwrite", offsetof(struct options, overwrite),
     ~(1 << COMMAND_DEVICES | 1 << COMMAND_INIT | 1 << COMMAND_INFO | 1 << COMMAND_COMPARE)},
    {"--resume", offsetof(struct options, resume), 1 << COMMAND_RECONSTRUCT | 1 << COMMAND_BATCH},
    {"--watch", offsetof(struct options, watch), 1 << COMMAND_RECONSTRUCT | 1 << COMMAND_BATCH},
    {"--json", offsetof(struct options, json), EVERY_COMMAND},
    {"--quiet", offsetof(struct options, quiet), EVERY_COMMAND},
    {"--verbose", offsetof(struct options, verbose), EVERY_COMMAND},
    {"--help", offsetof(struct options, help), EVERY_COMMAND},
    {"-h", offsetof(struct options, help), EVERY_COMMAND},
    {"--version", offsetof(struct options, version), EVERY_COMMAND},
    {"--bandwidth", offsetof(struct options, bandwidth), 1 << COMMAND_DEVICES},
    {"--sweep", offsetof(struct options, sweep), 1 << COMMAND_ALIGN},
};

static bool *value_of(struct options *options, const struct flag *flag)
{
    return (bool *)((char *)options + flag->member);
}

/* Whether `word` is probably meant as `name`: a typo of it, a prefix of it, or it with a suffix. */
static bool is_near(const char *word, const char *name)
{
    enum { LEAST_LETTERS = 3, MOST_EDITS = 2 };
    word += strspn(word, "-");
    name += strspn(name, "-");
    const size_t letters = size_min(strlen(word), strlen(name));
    return letters >= LEAST_LETTERS &&
           (strncmp(word, name, letters) == 0 ||
            text_edit_distance(word, name) <= int_min(MOST_EDITS, (int)letters / 2));
}

static bool take_flag(const char *word, struct options *options, struct error *error)
{
    const char *with_value = options->command == COMMAND_COMPARE ? "--tolerance" : "--set";
    const char *near = is_near(word, with_value) ? with_value : NULL;
    if (options->command == COMMAND_CALIBRATE && is_near(word, "--ball-distance"))
        near = "--ball-distance";
    for (int i = 0; i < COUNT_OF(FLAGS); i++) {
        const char *name = FLAGS[i].name;
        if (strcmp(word, name) == 0) {
            *value_of(options, &FLAGS[i]) = true;
            return true;
        }
        if (is_near(word, name) && (!near || text_edit_distance(word, name) < text_edit_distance(word, near)))
            near = name;
    }
    return near ? REFUSE(error, "unknown option %s; did you mean %s?", word, near)
                : REFUSE(error, "unknown option %s; `fdkrecon --help` lists them", word);
}

static bool takes_config(const struct options *options)
{
    return options->command != COMMAND_INIT && options->command != COMMAND_INFO;
}

static bool takes_settings(enum command command)
{
    return command != COMMAND_DEVICES && command != COMMAND_INFO && command != COMMAND_COMPARE;
}

const char *options_command_name(enum command command)
{
    return (int)command < COUNT_OF(COMMAND_NAMES) ? COMMAND_NAMES[command] : NULL;
}

struct option_names options_of_command(enum command command)
{
    struct option_names names = {""};
    if (takes_settings(command))
        text_append(names.text, sizeof names.text, "--set ");
    if (command == COMMAND_COMPARE)
        text_append(names.text, sizeof names.text, "--tolerance ");
    if (command == COMMAND_CALIBRATE)
        text_append(names.text, sizeof names.text, "--ball-distance ");
    for (int i = 0; i < COUNT_OF(FLAGS); i++)
        if (FLAGS[i].commands & 1 << command)
            text_append(names.text, sizeof names.text, "%s ", FLAGS[i].name);
    return names;
}

static bool take_word(const char *word, bool is_first, struct options *options, struct error *error)
{
    for (int command = COMMAND_CHECK; is_first && command < COUNT_OF(COMMAND_NAMES); command++)
        if (strcmp(word, COMMAND_NAMES[command]) == 0) {
            options->command = command;
            return true;
        }
    /* "help" means --help, unless a file has that name. */
    if (is_first && strcmp(word, "help") == 0 && !os_status(word, &(struct file_status){0}))
        return options->help = true;
    if (options->command == COMMAND_BATCH) {
        options->words[options->word_count++] = word;
        return true;
    }
    if (options->command == COMMAND_DEVICES)
        return REFUSE(error, "devices takes no config, but got %s", word);
    if (options->command == COMMAND_COMPARE && options->config_path) {
        const bool is_second = !options->second_path;
        options->second_path = word;
        return is_second || REFUSE(error, "compare takes two volumes, but got a third: %s", word);
    }
    if (options->config_path && options->command == COMMAND_RECONSTRUCT &&
        !os_status(options->config_path, &(struct file_status){0}))
        return REFUSE(error,
                      "unknown command %s; the commands are batch, check, align, calibrate, simulate, "
                      "validate, init, info, "
                      "compare and devices",
                      options->config_path);
    if (options->config_path)
        return REFUSE(error, "expected one %s, but got %s and %s%s",
                      takes_config(options) ? "config" : "path", options->config_path, word,
                      options->command == COMMAND_RECONSTRUCT ? "; `fdkrecon batch` takes several" : "");
    options->config_path = word;
    return true;
}

static bool check_combination(struct options *options, struct error *error)
{
    if (options->help || options->version)
        return true;
    for (int i = 0; i < COUNT_OF(FLAGS); i++)
        if (*value_of(options, &FLAGS[i]) && !(FLAGS[i].commands & 1 << options->command))
            return REFUSE(error, "%s cannot be used with this command; see `fdkrecon --help`", FLAGS[i].name);
    const char *name = COMMAND_NAMES[options->command];
    if (options->setting_count && !takes_settings(options->command))
        return REFUSE(error, "--set cannot be used with %s, which reads no config", name);
    if (options->ball_distance && options->command != COMMAND_CALIBRATE)
        return REFUSE(error, "--ball-distance cannot be used with this command; see `fdkrecon --help`");
    if (options->command == COMMAND_COMPARE)
        return options->second_path || REFUSE(error, "compare needs two volumes; run `fdkrecon compare A B`");
    if (options->tolerance)
        return REFUSE(error, "--tolerance cannot be used with this command; see `fdkrecon --help`");
    if (options->command == COMMAND_DEVICES)
        return true;
    if (options->command == COMMAND_BATCH)
        return options->word_count || REFUSE(error, "no scan given; run `fdkrecon batch CONFIG...`");
    if (!takes_config(options))
        return options->config_path || REFUSE(error, "no path given; run `fdkrecon %s PATH`", name);
    return options->config_path ||
           REFUSE(error, "no config given; run `fdkrecon CONFIG`, or see `fdkrecon --help`");
}

bool options_parse(int count, char **arguments, struct options *options, struct error *error)
{
    *options = (struct options){.arguments = arguments,
                                .settings = calloc((size_t)count + 1, sizeof *options->settings),
                                .words = calloc((size_t)count + 1, sizeof *options->words)};
    const bool has_room = options->settings && options->words;
    bool ok = has_room || OUT_OF_MEMORY(error, "the command line");
    bool takes_options = true;
    struct error later;
    for (int i = 1, words = 0; has_room && i < count; i++) {
        const char *word = arguments[i];
        struct error *cause = ok ? error : &later;
        if (!takes_options || word[0] != '-') {
            ok = take_word(word, words++ == 0, options, cause) && ok;
        } else if (strcmp(word, "--") == 0) {
            takes_options = false;
        } else if (strncmp(word, "--set=", strlen("--set=")) == 0) {
            options->settings[options->setting_count++] = strchr(word, '=') + 1;
        } else if (strcmp(word, "--set") == 0 && i + 1 < count) {
            options->settings[options->setting_count++] = arguments[++i];
        } else if (strcmp(word, "--set") == 0) {
            ok = REFUSE(cause, "--set needs KEY=VALUE, as in --set filter.window=hann");
        } else if (strncmp(word, "--tolerance=", strlen("--tolerance=")) == 0) {
            options->tolerance = strchr(word, '=') + 1;
        } else if (strcmp(word, "--tolerance") == 0) {
            options->tolerance = i + 1 < count ? arguments[++i] : "";
        } else if (strncmp(word, "--ball-distance=", strlen("--ball-distance=")) == 0) {
            options->ball_distance = strchr(word, '=') + 1;
        } else if (strcmp(word, "--ball-distance") == 0) {
            options->ball_distance = i + 1 < count ? arguments[++i] : "";
        } else if (strncmp(word, "--sweep=", strlen("--sweep=")) == 0) {
            options->sweep = true;
            options->sweep_range = strchr(word, '=') + 1;
        } else {
            ok = take_flag(word, options, cause) && ok;
        }
    }
    return ok && check_combination(options, error);
}

void options_free(struct options *options)
{
    free(options->settings);
    free(options->words);
    options->settings = options->words = NULL;
}
