/* `fdkrecon align --sweep`: aligns a scan, and draws a slice at several centres of rotation. */
#include "api/operations.h"
#include "app/commands/commands.h"
#include "io/result/companion.h"
#include "job/autos.h"
#include "job/prepare.h"
#include "run/sweep.h"

#include <stdlib.h>
#include <string.h>

static bool parse_range(const char *text, struct sweep_range *range, struct error *error)
{
    double numbers[3] = {0};
    const char *rest = text;
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(numbers); i++) {
        char *end = NULL;
        numbers[i] = strtod(rest, &end);
        ok = end != rest && *end == (i < 2 ? ':' : '\0');
        rest = end + 1;
    }
    const double count = floor((numbers[1] - numbers[0]) / numbers[2] + 1e-9) + 1;
    if (!ok || !(count >= 1 && count <= MOST_SWEEP_OFFSETS) || !isfinite(numbers[2]))
        return REFUSE(error,
                      "--sweep=%s: give FROM:TO:STEP in pixels, for up to %d offsets, as in --sweep=-4:4:1",
                      text, MOST_SWEEP_OFFSETS);
    *range = (struct sweep_range){numbers[0], numbers[2], (int)count};
    return true;
}

/* The sweep's picture goes next to the output and is named after it; without an output, next to the config.
 */
static char *sheet_path(const struct config *config)
{
    return config->output.path ? result_companion_path(config->output.path, ".sweep.png")
                               : path_within(config->folder, "sweep.png");
}

bool command_align_and_sweep(const struct config *config, struct console *console, struct error *error)
{
    const char *range_text = console->options->sweep_range;
    struct sweep_range range = {0};
    if (range_text && !parse_range(range_text, &range, error))
        return false;
    char *path = sheet_path(config);
    if (!path)
        return OUT_OF_MEMORY(error, "a file's name");
    if (!config->output.overwrite && !result_companion_check(path, error)) {
        free(path);
        return false;
    }
    struct job job;
    struct alignment found;
    bool ok = job_open(config, (struct job_supplies){0}, &console->observer, &job, error) &&
              autos_measure_alignment(&job, &found, error);
    if (ok) {
        observer_stage(&console->observer, "drawing the sweep");
        ok = sweep_draw(&job, &found, range, path, error);
        observer_stage(&console->observer, NULL);
    }
    if (ok) {
        cJSON *result = alignment_tell(&config->geometry, &found, &console->session);
        console_print(console, "%-16s %s", "sweep", path);
        ok = console_print_json(console, json_with(result, "sweep", cJSON_CreateString(path)), error);
    }
    free(path);
    job_free(&job);
    return ok;
}
