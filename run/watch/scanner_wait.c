#include "run/watch/scanner_wait.h"

#include "config/json_value.h"
#include "config/scanner/import.h"
#include "os/clock.h"

#include <limits.h>
#include <stdlib.h>

static const double PAUSE_SECONDS = 0.2, MISSED_FRAMES = 3;

/* Reads a time from the raw JSON, because the config has not been loaded yet. An invalid value is refused
 * later, when it is. */
static double seconds_of(const struct config *config, const char *name)
{
    const double seconds = json_number_of(config->document, name);
    return seconds > 0 ? seconds : strtod(key_find(name)->default_json, NULL);
}

/* Whether loading failed only because the images are missing. Any other error would not go away by
 * waiting. */
static bool lacks_images(const struct config *config)
{
    const struct import *import = config->import;
    return import && import->view_count > 0 && !import->refusal[0] && config->projections.files.count == 0;
}

/* The number of projections that the scanner file states, before the importer reduces it to the images that
 * exist. */
static int stated_count(const struct config *config)
{
    struct import import = {0};
    struct error ignored;
    const int count = import_read(config->scanner_path, &import, &ignored) ? import.view_count : 0;
    import_free(&import);
    return count;
}

/* The number of files that the imported config names. The importer may have dropped a last image that repeats
 * the first angle. */
static int named_count(const struct config *config)
{
    struct text_list paths = {0};
    struct error ignored;
    const int count =
        file_set_list_with_raw(&config->projections.files, &paths, &ignored) ? paths.count : INT_MAX;
    text_list_free(&paths);
    return count;
}

bool scanner_wait_and_load(const struct config_request *request, const struct observer *observer,
                           struct config *config, struct error *error)
{
    const double start_seconds = clock_seconds();
    double changed_seconds = start_seconds;
    for (int known_count = -1, change_count = 0;; config_free(config)) {
        const bool is_loaded = config_read(request, config, error);
        if (is_loaded ? !config->import || config->projections.count : !lacks_images(config))
            return is_loaded;
        const int count = config->import->files.count;
        const int wanted = is_loaded ? stated_count(config) : config->import->view_count;
        const double now_seconds = clock_seconds(), idle_seconds = now_seconds - changed_seconds;
        const double pause_seconds =
            fmax(seconds_of(config, "watch.settle_s"),
                 MISSED_FRAMES * (changed_seconds - start_seconds) / int_max(change_count, 1));
        /* A single file may be a stack, and scanners may take one projection more or fewer than they
         * state. */
        const bool may_be_all = count >= wanted - 1 || (count == 1 && config->import->entry_count == wanted);
        if (is_loaded && may_be_all && count == known_count && idle_seconds >= pause_seconds) {
            config->projections.count = count == 1 ? wanted : int_min(count, named_count(config));
            return true;
        }
        if (known_count < 0)
            observer_note(observer, NOTE_NOTICE,
                          "a scanner file is read along with its %d images, so nothing is computed until all "
                          "are there",
                          wanted);
        if (count != known_count) {
            change_count += known_count < 0 ? 0 : abs(count - known_count);
            known_count = count;
            changed_seconds = now_seconds;
        } else if (idle_seconds >= fmax(seconds_of(config, "watch.timeout_s"), pause_seconds)) {
            const struct error cause = *error;
            return FAIL(error, "the scanner has written nothing for %g s (watch.timeout_s). %s%s",
                        seconds_of(config, "watch.timeout_s"), is_loaded ? "Nothing follows " : "",
                        is_loaded ? config->import->files.items[count - 1] : cause.message);
        }
        sleep_seconds(PAUSE_SECONDS);
        if (!observer_may_continue(observer, error))
            return false;
    }
}
