#include "run/watch/watch.h"

#include "config/json_value.h"
#include "correct/corrections.h"
#include "fit/explain.h"
#include "job/autos.h"
#include "job/explain.h"
#include "job/prepare.h"
#include "run/watch/poller.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* The provisional calibration uses the first eighth of the scan, and at least this many projections. */
enum { FIRST_PART_DIVISOR = 8, MIN_FIRST_VIEWS = 12 };

/* After the first number of restarts, the files evidently arrive in no useful order, and the next job waits
 * for the whole scan. After the second, they never stop changing, and the run fails. */
enum { MAX_EARLY_RESTARTS = 2, MAX_RESTARTS = 10 };

struct watch {
    const struct config *config;
    const struct observer *observer;
    int view_count; /* before thinning */
    bool starts_early, calibrates_early;
    struct watch_report report;

    struct mutex lock;
    struct poller poller;

    /* The state of the current job. */
    struct job *job;
    struct image_page *pages;
    _Atomic int page_count; /* how many of those are filled in */
    bool is_calibration_provisional, is_scan_confirmed, is_stale;
    struct error failure; /* the first, which every later call repeats */
};

/* Whether computing must wait for the alignment. The alignment by default usually changes nothing, so the job
 * starts without it, and examine_scan() verifies that later. An explicit "auto", from the user or the
 * scanner file, is waited for. */
static bool awaits_alignment(const struct config *config)
{
    static const char *const KEYS[] = {"geometry.axis_offset_px", "geometry.axis_tilt_deg",
                                       "geometry.row_offset_px", "geometry.direction"};
    bool is_asked_for = false;
    for (int i = 0; i < COUNT_OF(KEYS); i++)
        is_asked_for |= json_is_word(json_find(config->document, KEYS[i]), "auto");
    /* With a memory limit, there is no room to align while the reconstruction holds its buffers. */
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

/* Whether a provisional calibration is likely to equal the final one. Some values depend on which projections
 * are sampled, and with a memory limit there is no room to calibrate twice. */
static bool can_calibrate_early(const struct config *config)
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
    return geometry->angles.kind == ANGLES_LIST ? geometry->angles.count
                                                : int_max(geometry->vectors.count, geometry->matrices.count);
}

bool watch_create(const struct config *config, const char *wait_reason, const struct observer *observer,
                  struct watch **result, struct error *error)
{
    const int view_count = view_count_of(config);
    if (view_count == 0)
        return REFUSE(
            error,
            "--watch cannot tell when the scan is over; set projections.count to its number of projections");
    /* Report a bad output path now, not after the scan. */
    struct disk_space disk;
    if (!job_check_output_path(config, &disk, error))
        return false;
    struct watch *watch = malloc(sizeof *watch);
    if (!watch)
        return OUT_OF_MEMORY(error, "the watch");
    wait_reason = wait_reason ? wait_reason : wait_reason_of(config);
    *watch = (struct watch){config, observer, view_count, !wait_reason,
                            .calibrates_early = can_calibrate_early(config)};
    mutex_init(&watch->lock);
    if (!poller_create(config, view_count, observer, &watch->poller, error)) {
        watch_destroy(watch);
        return false;
    }
    observer_note(observer, NOTE_NOTICE, "watching for %d projections, until nothing has arrived for %g s",
                  view_count, config->watch.timeout_s);
    if (wait_reason)
        observer_note(observer, NOTE_NOTICE,
                      "%s needs the whole scan, so until it is complete, the devices are only initialised "
                      "and the files checked",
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
    struct watch_report report = watch->report;
    for (int kind = 0; kind < SERIES_KINDS; kind++)
        report.bytes_read += watch->poller.queues[kind].bytes_read;
    return report;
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

static const struct image_page *page_of(const struct complete_page *complete)
{
    return &complete->file->list.pages[complete->index];
}

/* Fills in the scan's pages for the projections that have arrived. */
static bool add_arrived_views(struct watch *watch, struct error *error)
{
    const struct complete_pages *used = &watch->poller.used[SERIES_VIEWS];
    if (!check_unchanged(watch, error) || !poller_mark_used(&watch->poller, SERIES_VIEWS, error))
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

/* Takes the lock, and returns the stored failure if there is one. Always pair it with unlock_watch(). */
static bool lock_watch(struct watch *watch, struct error *error)
{
    mutex_lock(&watch->lock);
    if (watch->failure.kind != ERROR_NONE)
        *error = watch->failure;
    return watch->failure.kind == ERROR_NONE;
}

static bool unlock_watch(struct watch *watch, bool ok, const struct error *error)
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
            lock_watch(watch, error) && poller_poll(&watch->poller, error) && add_arrived_views(watch, error);
        if (!unlock_watch(watch, ok, error))
            return false;
        if (watch->page_count < count)
            poller_sleep();
    }
    return true;
}

/* Waits until there are enough images to start a job. */
static bool await_start(struct watch *watch, struct error *error)
{
    struct poller *poller = &watch->poller;
    const int first_count =
        int_max(watch->view_count / FIRST_PART_DIVISOR, MIN_FIRST_VIEWS * watch->config->projections.every);
    const int count = watch->starts_early ? int_min(first_count, watch->view_count) : watch->view_count;
    /* After a restart, images that the last job took for complete must be verified again. */
    if (watch->report.restarts && !poller_verify(poller, error))
        return false;
    for (bool has_told = false; poller_poll(poller, error); poller_sleep()) {
        /* If the scan is nearly complete, wait for it: only the run of a complete scan has a journal, and can
         * resume or be resumed. */
        if (poller_complete_views(poller) < count ||
            file_queue_is_nearly_complete(&poller->queues[SERIES_VIEWS]))
            continue;
        const struct file_queue *field = poller_awaited_field(poller);
        const struct pose_table *table = poller_awaited_table(poller);
        if (!field && !table)
            return true;
        const bool is_lacking =
            field ? field->complete.count < int_max(field->expected_count, 1) : table->stamp.bytes == 0;
        if (is_lacking && !has_told)
            observer_note(watch->observer, NOTE_NOTICE, "nothing can be computed until %s %s there",
                          field ? field->key : table->path, field ? "are" : "is");
        has_told |= is_lacking;
    }
    return false;
}

/* Fails unless the ordinary listing of a series has found exactly the images that the poller saw as
 * complete. */
static bool check_series(struct watch *watch, enum series_kind kind, const struct series *series,
                         struct error *error)
{
    const struct complete_pages *used = &watch->poller.used[kind];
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

static bool open_finished_scan(struct watch *watch, struct pool *pool, struct scan *scan, struct error *error)
{
    watch->is_scan_confirmed = true;
    if (!scan_open(watch->config, (struct scan_inputs){0}, pool, watch->observer, scan, error))
        return false;
    /* The watch compares the pixels of a file that was touched, and starts over only if they differ. */
    scan_files_allow_changes(scan->files);
    return check_fields(watch, scan, error) &&
           check_series(watch, SERIES_VIEWS, &scan->files->projections, error);
}

/* Without a count, flat or dark fields that are taken after the last projection are missed, because the run
 * has ended by then. */
static void note_missing_count(const struct watch *watch, enum series_kind kind, const char *count_key)
{
    const struct file_queue *field = &watch->poller.queues[kind];
    if (field->set && !field->expected_count)
        observer_note(watch->observer, NOTE_NOTICE,
                      "%s: using the %d that are there; if more come after the scan, set %s", field->key,
                      field->complete.count, count_key);
}

static int pages_for_views(const struct scan *scan, int view_count)
{
    return view_count > 0 ? scan_image_of(scan, int_min(view_count, scan->view_count) - 1) + 1 : 0;
}

/* The operator may want to stop a scan that is saturated or shows no air. But the first projections prove
 * nothing about the whole, so what they warn of is passed on as a plain notice. */
static void tell_of_first_views(void *context, enum note_level level, const char *text)
{
    const struct watch *watch = context;
    struct finding_entry entry;
    if (level == NOTE_WARNING && finding_parse(text, &entry))
        observer_note(watch->observer, NOTE_NOTICE, "judging by the first %d projections, %.*s",
                      watch->page_count, entry.length, text);
}

static bool job_wants_stop(void *context)
{
    struct error ignored;
    return !observer_may_continue(((const struct watch *)context)->job->observer, &ignored);
}

/* The kind of values is judged with the rest of the complete scan, which may repair it. */
static bool measure_calibration(const struct job *job, uint64_t memory_bytes, const struct observer *observer,
                                struct calibration *calibration, struct error *error)
{
    const bool ok = calibration_measure(&job->config, &job->scan, job->resources.pool, memory_bytes, observer,
                                        calibration, error);
    if (ok || error->kind != ERROR_REFUSED || calibration->apparent_values == APPARENT_AS_STATED)
        return ok;
    struct config lenient = job->config;
    lenient.accept = FINDINGS_ALL;
    const struct observer silent = observer_silenced(observer);
    calibration_free(calibration);
    return calibration_measure(&lenient, &job->scan, job->resources.pool, memory_bytes, &silent, calibration,
                               error);
}

static bool calibrate(struct watch *watch, struct job *job, struct error *error)
{
    const int needed = pages_for_views(&job->scan, calibration_views_needed(&job->config, &job->scan));
    if (watch->calibrates_early && watch->page_count < needed) {
        struct scan first_part = job->scan;
        while (pages_for_views(&job->scan, first_part.view_count) > watch->page_count)
            first_part.view_count--;
        const struct observer early = {tell_of_first_views, .wants_stop = job_wants_stop, .context = watch};
        struct config lenient = job->config;
        lenient.accept = FINDINGS_ALL;
        watch->is_calibration_provisional =
            first_part.view_count > 0 &&
            calibration_measure(&lenient, &first_part, job->resources.pool,
                                budget_host_bytes(&job->resources), &early, &job->calibration, error);
        struct explanation values;
        explain_values(&job->config, &job->calibration, &values);
        if (explanation_is_found(&values))
            finding_warn(&early, values.finding, "%s", values.symptom);
        if (watch->is_calibration_provisional)
            return true;
        calibration_free(&job->calibration);
    }
    if (watch->page_count < needed && watch->report.restarts == 0)
        observer_note(
            watch->observer, NOTE_NOTICE,
            "with these settings the calibration cannot be estimated from the first projections, so "
            "computing starts after %d of the %d",
            needed, watch->view_count);
    return await_pages(watch, needed, error) && measure_calibration(job, budget_host_bytes(&job->resources),
                                                                    job->observer, &job->calibration, error);
}

/* An incomplete scan cannot be aligned, so the job starts with the fallback value of each "auto". */
static void assume_alignment(struct geometry_config *geometry)
{
    if (!geometry_seeks_alignment(geometry))
        return;
    geometry->axis_offset_origin = geometry->axis_tilt_origin = geometry->row_offset_origin = ORIGIN_GIVEN;
    geometry->direction = geometry->direction == DIRECTION_AUTO ? DIRECTION_AS_GIVEN : geometry->direction;
}

bool watch_prepare(struct watch *watch, struct job *job, struct error *error)
{
    assume_alignment(&job->config.geometry);
    if (!job_check_output_early(job, error) || !job_check_angles_early(job, error) ||
        !calibrate(watch, job, error) || !autos_resolve_shifts(job, error) || !job_derive(job, error) ||
        !job_check_output(job, error) || !job_plan(job, error))
        return false;
    const int worker_count = job->resources.devices.count;
    if (job->plan.slab_count > worker_count)
        observer_note(
            job->observer, NOTE_NOTICE, "%s, so only %d of its %d slabs can be computed during the scan",
            job->config.compute.slabs >= job->plan.slab_count ? "compute.slabs divides the volume"
                                                              : "the volume does not fit in memory at once",
            worker_count, job->plan.slab_count);
    return true;
}

/* Verifies the provisional calibration, as soon as all the projections that an ordinary calibration samples
 * have arrived. */
static bool check_calibration(struct watch *watch, const struct job *job, struct error *error)
{
    if (!watch->is_calibration_provisional ||
        watch->page_count < pages_for_views(&job->scan, calibration_views_needed(&job->config, &job->scan)))
        return true;
    watch->is_calibration_provisional = false;
    struct calibration calibration;
    bool ok =
        measure_calibration(job, size_less(budget_host_bytes(&job->resources), job->plan.memory.host_bytes),
                            watch->observer, &calibration, error);
    const char *difference = ok ? calibration_difference(&job->calibration, &calibration, &job->scan) : NULL;
    /* The cause may be a changed file, in which case a provisional calibration is still worth trying
     * again. */
    ok = ok && (!difference || (poller_verify(&watch->poller, error) && check_unchanged(watch, error)));
    if (ok && difference) {
        watch->calibrates_early = false;
        ok = STALE(watch, error, "later projections differ from the first in %s", difference);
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
    const bool ok = lock_watch(watch, error) && check_calibration(watch, job, error);
    if (watch->page_count < watch->view_count)
        watch->report.early_views = int_max(watch->report.early_views, view_count);
    return unlock_watch(watch, ok, error);
}

static bool is_aligned_alike(const struct geometry_config *a, const struct geometry_config *b)
{
    return a->scanner.axis_offset_px == b->scanner.axis_offset_px &&
           a->scanner.axis_tilt_deg == b->scanner.axis_tilt_deg &&
           a->scanner.row_offset_px == b->scanner.row_offset_px && a->direction == b->direction;
}

/* Calibrates, aligns and checks the whole scan in `ordinary`, as any other run would. The job keeps what it
 * has computed only if that changes nothing. */
static bool examine_scan(struct watch *watch, struct job *ordinary, struct error *error)
{
    struct job *job = watch->job;
    if (!job_examine(ordinary, error))
        return false;
    if (ordinary->changes.values)
        return STALE(watch, error, "the complete scan needs a repair, by %s",
                     ordinary->changes.values->child->string);
    if (geometry_seeks_alignment(&watch->config->geometry) &&
        !is_aligned_alike(&ordinary->config.geometry, &job->config.geometry))
        return STALE(
            watch, error,
            "the projections contradict the default axis or direction; with the measured alignment in "
            "the config, computing can start during the scan");
    job->config.geometry.undecided = ordinary->config.geometry.undecided;
    job->fit = ordinary->fit;
    ordinary->fit = (struct fit){0};
    return true;
}

static bool confirm_scan(struct watch *watch, const struct job *job, struct error *error)
{
    if (watch->is_scan_confirmed)
        return true;
    struct job ordinary = {.config = *watch->config, .observer = job->observer, .resources = job->resources};
    const bool ok = open_finished_scan(watch, job->resources.pool, &ordinary.scan, error) &&
                    scan_files_check_output(ordinary.scan.files, job->config.output.path, error) &&
                    examine_scan(watch, &ordinary, error);
    watch->report.bytes_read += job_bytes_read(&ordinary);
    ordinary.resources = (struct resources){0}; /* they are the job's */
    job_free(&ordinary);
    return ok;
}

static bool confirm(void *context, struct error *error)
{
    struct watch *watch = context;
    const struct job *job = watch->job;
    if (!await_pages(watch, watch->view_count, error))
        return false;
    const bool ok = lock_watch(watch, error) && check_calibration(watch, job, error) &&
                    confirm_scan(watch, job, error) && poller_verify(&watch->poller, error) &&
                    check_unchanged(watch, error);
    return unlock_watch(watch, ok, error);
}

bool watch_open_scan(struct watch *watch, struct job *job, struct error *error)
{
    struct poller *poller = &watch->poller;
    watch->job = job;
    bool ok = await_start(watch, error);
    for (int kind = 0; ok && kind < SERIES_KINDS; kind++)
        ok = poller_mark_used(poller, kind, error);
    if (!ok)
        return false;
    note_missing_count(watch, SERIES_FLATS, "watch.flat_count");
    note_missing_count(watch, SERIES_DARKS, "watch.dark_count");
    if (poller_has_all_views(poller)) {
        watch->page_count = watch->view_count;
        ok = open_finished_scan(watch, job->resources.pool, &job->scan, error);
        job->scan.projections.growth = (struct source_growth){NULL, confirm, watch};
        return ok && job_open_storage(job, error) && job_explain_files(job, error);
    }
    if (!scan_open_growing(watch->config, page_of(poller->used[SERIES_VIEWS].items), watch->view_count,
                           job->resources.pool, &job->scan, error))
        return false;
    job->scan.projections.growth = (struct source_growth){await_views, confirm, watch};
    watch->pages = job->scan.files->projections.list.pages;
    watch->page_count = 1;
    return job_open_storage(job, error) && job_explain_files(job, error) &&
           check_fields(watch, &job->scan, error) && add_arrived_views(watch, error);
}

bool watch_wants_retry(struct watch *watch, const struct error *cause)
{
    if (cause->kind == ERROR_STOPPED || watch->report.restarts == MAX_RESTARTS)
        return false;
    /* A file that changes as it is read may well be refused before a poll has seen the change. */
    struct error change = *cause;
    if (!watch->is_stale && cause->kind == ERROR_REFUSED && poller_verify(&watch->poller, &change))
        (void)check_unchanged(watch, &change);
    /* A file of angles may be too short only because the scan is not finished. */
    bool lacks_poses = false;
    for (int i = 0; i < GEOMETRY_TABLES; i++) {
        const char *path = watch->poller.tables[i].path;
        lacks_poses |= !watch->is_stale && watch->pages && path && strstr(cause->message, path);
    }
    if (!watch->is_stale && !lacks_poses)
        return false;
    watch->starts_early &= ++watch->report.restarts <= MAX_EARLY_RESTARTS && !lacks_poses;
    observer_note(watch->observer, NOTE_NOTICE, "starting over%s, since %s",
                  watch->starts_early ? "" : " once the scan is complete", change.message);
    poller_clear_used(&watch->poller);
    watch->pages = NULL;
    watch->page_count = watch->report.early_views = 0;
    watch->is_calibration_provisional = watch->is_scan_confirmed = watch->is_stale = false;
    watch->failure.kind = ERROR_NONE;
    return true;
}
