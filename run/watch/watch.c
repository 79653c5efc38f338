#include "run/watch/watch.h"

#include "config/json_value.h"
#include "correct/corrections.h"
#include "job/autos.h"
#include "job/prepare.h"
#include "run/watch/poller.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The calibration is guessed from this part of the scan. */
enum { FIRST_PART = 8, LEAST_FIRST_VIEWS = 12 };

/* After a few restarts the files evidently come in no useful order, and after more they never rest. */
enum { MOST_EARLY_RESTARTS = 2, MOST_RESTARTS = 10 };

struct watch {
    const struct config *config;
    const struct observer *observer;
    int view_count; /* before thinning */
    bool starts_early, guesses;
    struct watch_report report;

    struct mutex lock;
    struct poller poller;

    /* Of the present job. */
    const struct job *job;
    struct image_page *pages;
    _Atomic int page_count; /* of those that are filled in */
    bool is_guess_open, is_scan_confirmed, is_stale;
    struct geometry_config *assumed; /* the job's, while its alignment is unchecked */
    struct error failure;            /* the first, which every later call repeats */
};

/* An alignment that is only the default most often changes nothing, so a job starts without it, and
 * check_alignment() follows. One that the user or the scanner's file asks for is awaited. */
static bool awaits_alignment(const struct config *config)
{
    static const char *const KEYS[] = {"geometry.axis_offset_px", "geometry.axis_tilt_deg",
                                       "geometry.row_offset_px", "geometry.direction"};
    bool is_asked_for = false;
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        is_asked_for |= json_is_word(json_find(config->document, KEYS[i]), "auto");
    /* Under a cap there is no room to align beside a run. */
    return is_asked_for || (config->compute.host_memory_mb && geometry_seeks_alignment(&config->geometry));
}

static const char *wait_reason_of(const struct config *config)
{
    const struct geometry_config *geometry = &config->geometry;
    const struct encoding *encoding = &config->output.encoding;
    if (awaits_alignment(config))
        return "\"auto\" in the geometry";
    if (geometry->shift_origin == ORIGIN_AUTO)
        return "geometry.shift_factor = \"auto\"";
    if (encoding->type != VOXEL_FLOAT32 && !encoding_has_range(encoding))
        return "output.range = \"auto\"";
    if (config->corrections.rings.mode == CORRECTION_ON)
        return "corrections.rings";
    return config->corrections.flux.mode == CORRECTION_ON ? "corrections.flux" : NULL;
}

/* Some figures differ with every choice of views, and under a cap there is no room to calibrate twice. */
static bool is_guess_worthwhile(const struct config *config)
{
    const struct projections_config *projections = &config->projections;
    return config->corrections.zingers.mode != CORRECTION_ON && !config->compute.host_memory_mb &&
           (projections->values == VALUES_TRANSMISSION ||
            (projections->values == VALUES_INTENSITY && projections->flats.kind != FIELD_AUTO));
}

static int view_count_of(const struct config *config)
{
    const struct geometry_config *geometry = &config->geometry;
    if (config->projections.count)
        return config->projections.count;
    return geometry->angles.kind == ANGLES_LIST ? geometry->angles.count : geometry->vector_count;
}

bool watch_create(const struct config *config, const char *wait_reason, const struct observer *observer,
                  struct watch **result, struct error *error)
{
    const int view_count = view_count_of(config);
    if (view_count == 0)
        return REFUSE(error,
                      "--watch cannot tell when the scan is over; set projections.count to its number of "
                      "views");
    /* A wrong path should not have to wait for the scan. */
    struct disk_space disk;
    if (!job_check_output_path(config, &disk, error))
        return false;
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return OUT_OF_MEMORY(error, "the watch");
    wait_reason = wait_reason ? wait_reason : wait_reason_of(config);
    *watch =
        (struct watch){config, observer, view_count, !wait_reason, .guesses = is_guess_worthwhile(config)};
    mutex_init(&watch->lock);
    if (!poller_create(config, view_count, observer, &watch->poller, error)) {
        watch_destroy(watch);
        return false;
    }
    observer_note(observer, NOTE_NOTICE, "watching for %d views, until nothing has come for %g s", view_count,
                  config->watch.timeout_s);
    if (wait_reason)
        observer_note(
            observer, NOTE_NOTICE,
            "%s needs the whole scan, so until it is there the devices are only made ready, and the "
            "files checked",
            wait_reason);
    *result = watch;
    return true;
}

void watch_destroy(struct watch *watch)
{
    if (!watch)
        return;
    poller_free(&watch->poller);
    mutex_destroy(&watch->lock);
    free(watch);
}

struct watch_report watch_report(const struct watch *watch)
{
    return watch->report;
}

bool watch_is_stale(const struct watch *watch)
{
    return watch && watch->is_stale;
}

#define STALE(watch, error, ...) ((watch)->is_stale = true, FAIL(error, __VA_ARGS__))

static bool check_unchanged(struct watch *watch, struct error *error)
{
    char change[sizeof error->message] = "";
    return !poller_finds_change(&watch->poller, change, sizeof change) || STALE(watch, error, "%s", change);
}

static const struct image_page *page_of(const struct whole_page *whole)
{
    return &whole->file->list.pages[whole->index];
}

/* Fills in the scan's pages for the views that have come. */
static bool hand_over_views(struct watch *watch, struct error *error)
{
    const struct whole_pages *used = &watch->poller.used[SERIES_VIEWS];
    if (!check_unchanged(watch, error) || !poller_use(&watch->poller, SERIES_VIEWS, error))
        return false;
    for (int i = watch->page_count; i < int_min(used->count, watch->view_count); i++) {
        struct image_page pair[] = {watch->pages[0], *page_of(&used->items[i])};
        if (!series_check_alike(&(struct page_list){pair, .count = COUNT_OF(pair)}, error))
            return WITHIN(error, "projections.files");
        watch->pages[i] = pair[1];
        watch->page_count = i + 1;
    }
    return true;
}

static bool enter(struct watch *watch, struct error *error)
{
    mutex_lock(&watch->lock);
    if (watch->failure.kind != ERROR_NONE)
        *error = watch->failure;
    return watch->failure.kind == ERROR_NONE;
}

static bool leave(struct watch *watch, bool ok, const struct error *error)
{
    if (!ok)
        watch->failure = *error;
    mutex_unlock(&watch->lock);
    return ok;
}

static bool await_pages(struct watch *watch, int count, struct error *error)
{
    while (watch->page_count < count) {
        const bool ok =
            enter(watch, error) && poller_poll(&watch->poller, error) && hand_over_views(watch, error);
        if (!leave(watch, ok, error))
            return false;
        if (watch->page_count < count)
            poller_nap();
    }
    return true;
}

/* Until there is enough to start on. */
static bool await_start(struct watch *watch, struct error *error)
{
    struct poller *poller = &watch->poller;
    const int first_count =
        int_max(watch->view_count / FIRST_PART, LEAST_FIRST_VIEWS * watch->config->projections.every);
    const int count = watch->starts_early ? int_min(first_count, watch->view_count) : watch->view_count;
    /* What the last job took for whole may not be. */
    if (watch->report.restarts && !poller_inspect(poller, error))
        return false;
    for (bool has_told = false; poller_poll(poller, error); poller_nap()) {
        /* A whole scan is worth a short wait, since only its run can be resumed or can go on from another. */
        if (poller_whole_views(poller) < count ||
            file_queue_is_about_to_be_whole(&poller->queues[SERIES_VIEWS]))
            continue;
        const struct file_queue *field = poller_awaited_field(poller);
        if (!field && !poller_awaits_table(poller))
            return true;
        const bool is_lacking =
            field ? field->whole.count < int_max(field->expected_count, 1) : poller->table.stamp.bytes == 0;
        if (is_lacking && !has_told)
            observer_note(watch->observer, NOTE_NOTICE, "nothing can be computed until %s %s there",
                          field ? field->key : poller->table.path, field ? "are" : "is");
        has_told |= is_lacking;
    }
    return false;
}

/* Fails unless an ordinary listing has found the very images that were seen to be whole. */
static bool check_series(struct watch *watch, enum series_kind kind, const struct series *series,
                         struct error *error)
{
    const struct whole_pages *used = &watch->poller.used[kind];
    bool is_same = used->count == series->list.count;
    for (int i = 0; is_same && i < used->count; i++)
        is_same = used->items[i].index == series->list.pages[i].index_in_file &&
                  strcmp(used->items[i].file->path, series->list.pages[i].path) == 0;
    return is_same || STALE(watch, error, "the files of %s have changed", watch->poller.queues[kind].key);
}

static bool check_fields(struct watch *watch, const struct scan *scan, struct error *error)
{
    return check_series(watch, SERIES_DARKS, &scan->files->darks, error) &&
           check_series(watch, SERIES_FLATS, &scan->files->flats, error);
}

static bool open_whole_scan(struct watch *watch, struct pool *pool, struct scan *scan, struct error *error)
{
    watch->is_scan_confirmed = true;
    if (!scan_open(watch->config, (struct scan_inputs){0}, pool, watch->observer, scan, error))
        return false;
    /* The watch compares the pixels of a file that was touched, and starts over only if they differ. */
    scan_files_allow_changes(scan->files);
    return check_fields(watch, scan, error) &&
           check_series(watch, SERIES_VIEWS, &scan->files->projections, error);
}

/* Nothing tells that more are to come after the last view, and by then the run is over. */
static void tell_of_uncounted(const struct watch *watch, enum series_kind kind, const char *count_key)
{
    const struct file_queue *field = &watch->poller.queues[kind];
    if (field->set && !field->expected_count)
        observer_note(watch->observer, NOTE_NOTICE,
                      "%s: using the %d that are there; if more come after the scan, set %s", field->key,
                      field->whole.count, count_key);
}

static int pages_for_views(const struct scan *scan, int view_count)
{
    return (view_count - 1) * scan->every + 1;
}

static bool calibrate(struct watch *watch, struct job *job, struct error *error)
{
    const int needed = pages_for_views(&job->scan, calibration_views_needed(&job->config, &job->scan));
    if (watch->guesses && watch->page_count < needed) {
        struct scan first_part = job->scan;
        first_part.view_count = divide_up(watch->page_count, first_part.every);
        const struct observer silent = observer_silenced(job->observer);
        watch->is_guess_open =
            calibration_measure(&job->config, &first_part, job->resources.pool,
                                budget_host_bytes(&job->resources), &silent, &job->calibration, error);
        if (watch->is_guess_open)
            return true;
        calibration_free(&job->calibration);
    }
    if (watch->page_count < needed && watch->report.restarts == 0)
        observer_note(watch->observer, NOTE_NOTICE,
                      "with these settings the calibration cannot be foreseen from the first views, so "
                      "computing starts after %d of the %d",
                      needed, watch->view_count);
    return await_pages(watch, needed, error) &&
           calibration_measure(&job->config, &job->scan, job->resources.pool,
                               budget_host_bytes(&job->resources), job->observer, &job->calibration, error);
}

/* A growing scan cannot be aligned, so it starts with the values that each "auto" falls back on. */
static void assume_alignment(struct watch *watch, struct geometry_config *geometry)
{
    if (!geometry_seeks_alignment(geometry))
        return;
    geometry->axis_offset_origin = geometry->axis_tilt_origin = geometry->row_offset_origin = ORIGIN_GIVEN;
    geometry->direction = geometry->direction == DIRECTION_AUTO ? DIRECTION_AS_GIVEN : geometry->direction;
    watch->assumed = geometry;
}

bool watch_prepare(struct watch *watch, struct job *job, struct error *error)
{
    assume_alignment(watch, &job->config.geometry);
    if (!job_check_output_early(job, error) || !calibrate(watch, job, error) ||
        !autos_resolve_shifts(job, error) || !job_derive(job, error) || !job_check_output(job, error) ||
        !job_plan(job, error))
        return false;
    const int worker_count = job->resources.devices.count;
    if (job->plan.slab_count > worker_count)
        observer_note(
            job->observer, NOTE_NOTICE, "%s, so only %d of its %d slabs can be computed during the scan",
            job->config.compute.slabs >= job->plan.slab_count ? "compute.slabs cuts the volume up"
                                                              : "the volume does not fit in memory at once",
            worker_count, job->plan.slab_count);
    return true;
}

/* As soon as the views are there that an ordinary calibration looks at. */
static bool check_guess(struct watch *watch, const struct job *job, struct error *error)
{
    if (!watch->is_guess_open ||
        watch->page_count < pages_for_views(&job->scan, calibration_views_needed(&job->config, &job->scan)))
        return true;
    watch->is_guess_open = false;
    struct calibration calibration;
    bool ok = calibration_measure(&job->config, &job->scan, job->resources.pool,
                                  size_less(budget_host_bytes(&job->resources), job->plan.memory.host_bytes),
                                  watch->observer, &calibration, error);
    const char *difference = ok ? calibration_difference(&job->calibration, &calibration, &job->scan) : NULL;
    /* It may be a file that has changed, and not the guess that was wrong. */
    ok = ok && (!difference || (poller_inspect(&watch->poller, error) && check_unchanged(watch, error)));
    if (ok && difference) {
        watch->guesses = false;
        ok = STALE(watch, error, "later views differ from the first in %s", difference);
    }
    calibration_free(&calibration);
    return ok;
}

static bool await_views(void *context, int view_count, struct error *error)
{
    struct watch *watch = context;
    const struct job *job = watch->job;
    if (!await_pages(watch, pages_for_views(&job->scan, view_count), error))
        return false;
    const bool ok = enter(watch, error) && check_guess(watch, job, error);
    if (watch->page_count < watch->view_count)
        watch->report.early_views = int_max(watch->report.early_views, view_count);
    return leave(watch, ok, error);
}

/* Calibrates and aligns the whole scan as an ordinary job does. */
static bool check_alignment(struct watch *watch, const struct job *job, const struct scan *scan,
                            struct error *error)
{
    struct geometry_config *assumed = watch->assumed;
    watch->assumed = NULL;
    struct job whole = {
        .config = *watch->config, .observer = job->observer, .resources = job->resources, .scan = *scan};
    const struct observer silent = observer_silenced(job->observer);
    const bool ok =
        job_calibrate_without_rings(&whole, &silent, error) && autos_resolve_alignment(&whole, error);
    calibration_free(&whole.calibration);
    const struct geometry_config *found = &whole.config.geometry;
    assumed->undecided = found->undecided;
    return ok && ((found->scanner.axis_offset_px == assumed->scanner.axis_offset_px &&
                   found->scanner.axis_tilt_deg == assumed->scanner.axis_tilt_deg &&
                   found->scanner.row_offset_px == assumed->scanner.row_offset_px &&
                   found->direction == assumed->direction) ||
                  STALE(watch, error,
                        "the views contradict the default axis or direction; with what they show in the "
                        "config, computing can start during the scan"));
}

static bool confirm_scan(struct watch *watch, const struct job *job, struct error *error)
{
    struct scan scan = {0};
    const bool ok =
        watch->is_scan_confirmed || (open_whole_scan(watch, job->resources.pool, &scan, error) &&
                                     scan_files_check_output(scan.files, job->config.output.path, error) &&
                                     (!watch->assumed || check_alignment(watch, job, &scan, error)));
    scan_free(&scan);
    return ok;
}

static bool confirm(void *context, struct error *error)
{
    struct watch *watch = context;
    const struct job *job = watch->job;
    if (!await_pages(watch, watch->view_count, error))
        return false;
    const bool ok = enter(watch, error) && check_guess(watch, job, error) &&
                    confirm_scan(watch, job, error) && poller_inspect(&watch->poller, error) &&
                    check_unchanged(watch, error);
    return leave(watch, ok, error);
}

bool watch_open_scan(struct watch *watch, struct job *job, struct error *error)
{
    struct poller *poller = &watch->poller;
    watch->job = job;
    bool ok = await_start(watch, error);
    for (int kind = 0; ok && kind < SERIES_KINDS; kind++)
        ok = poller_use(poller, kind, error);
    if (!ok)
        return false;
    tell_of_uncounted(watch, SERIES_FLATS, "watch.flat_count");
    tell_of_uncounted(watch, SERIES_DARKS, "watch.dark_count");
    if (poller_has_all_views(poller)) {
        watch->page_count = watch->view_count;
        ok = open_whole_scan(watch, job->resources.pool, &job->scan, error);
        job->scan.projections.growth = (struct source_growth){NULL, confirm, watch};
        return ok;
    }
    if (!scan_open_growing(watch->config, page_of(poller->used[SERIES_VIEWS].items), watch->view_count,
                           job->resources.pool, &job->scan, error))
        return false;
    job->scan.projections.growth = (struct source_growth){await_views, confirm, watch};
    watch->pages = job->scan.files->projections.list.pages;
    watch->page_count = 1;
    return check_fields(watch, &job->scan, error) && hand_over_views(watch, error);
}

bool watch_wants_retry(struct watch *watch, const struct error *cause)
{
    if (cause->kind == ERROR_STOPPED || watch->report.restarts == MOST_RESTARTS)
        return false;
    /* A file that changes as it is read may well be refused before a poll has seen the change. */
    struct error change = *cause;
    if (!watch->is_stale && cause->kind == ERROR_REFUSED && poller_inspect(&watch->poller, &change))
        (void)check_unchanged(watch, &change);
    /* A table of angles may be too short only because the scan is. */
    const char *poses = watch->poller.table.path;
    const bool lacks_poses = !watch->is_stale && watch->pages && poses && strstr(cause->message, poses);
    if (!watch->is_stale && !lacks_poses)
        return false;
    watch->starts_early &= ++watch->report.restarts <= MOST_EARLY_RESTARTS && !lacks_poses;
    observer_note(watch->observer, NOTE_NOTICE, "starting over%s, since %s",
                  watch->starts_early ? "" : " once the scan is whole", change.message);
    poller_forget_use(&watch->poller);
    watch->pages = NULL;
    watch->assumed = NULL;
    watch->page_count = watch->report.early_views = 0;
    watch->is_guess_open = watch->is_scan_confirmed = watch->is_stale = false;
    watch->failure.kind = ERROR_NONE;
    return true;
}
