#include "report/report.h"

#include "report/sections.h"
#include "report/verdict.h"

#include <stdlib.h>

struct report {
    const struct config *given;
    const struct job *job;
    struct samples samples;
    struct slice_observer slice_observer;

    struct html scan_section;
    struct task_group scan_task;
    bool is_drawing_scan;
};

static bool watch_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    (void)error;
    samples_take(context, slices, voxels);
    return true;
}

static bool draw_scan(void *context, int index, int thread, struct error *error)
{
    (void)index, (void)thread;
    struct report *report = context;
    return scan_section_write(&report->scan_section, report->job, error);
}

static bool await_scan(struct report *report, struct error *error)
{
    const bool was_drawing = report->is_drawing_scan;
    report->is_drawing_scan = false;
    return !was_drawing || pool_wait(report->job->resources.pool, &report->scan_task, error);
}

static size_t move_samples(void *context, int slice, enum preview_transfer move, void *bytes)
{
    return samples_move(context, slice, move, bytes);
}

struct report *report_start_sampling(const struct job *job)
{
    struct report *report = calloc(1, sizeof *report);
    if (!report)
        return NULL;
    *report = (struct report){.job = job,
                              .slice_observer = {{.write = watch_slices, .context = &report->samples},
                                                 SAMPLES_LAYOUT,
                                                 move_samples}};
    struct error ignored;
    if (samples_create(&job->parameters.grid, &job->parameters.mask, &job->config.output.encoding,
                       &report->samples, &ignored))
        return report;
    report_free(report);
    return NULL;
}

struct report *report_start(const struct config *given, const struct job *job)
{
    struct report *report = report_start_sampling(job);
    if (!report)
        return NULL;
    report->given = given;
    pool_start(job->resources.pool, &report->scan_task, TASK_NORMAL, draw_scan, report, 1);
    report->is_drawing_scan = true;
    return report;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    struct error ignored;
    await_scan(report, &ignored);
    html_free(&report->scan_section);
    samples_free(&report->samples);
    free(report);
}

const struct sink *report_sink(struct report *report)
{
    return report ? &report->slice_observer.sink : NULL;
}

const struct slice_observer *report_slice_observer(struct report *report)
{
    return report ? &report->slice_observer : NULL;
}

bool report_compose(struct report *report, const struct report_facts *facts, struct html *page,
                    struct error *error)
{
    if (!report)
        return OUT_OF_MEMORY(error, "the report");
    const struct job *job = report->job;
    const struct grid *grid = &job->parameters.grid;
    struct error cause;
    if (!await_scan(report, &cause))
        observer_note(job->observer, NOTE_WARNING, "the report shows no projection: %s", cause.message);
    samples_drop_masked(&report->samples);
    const struct volume_check check = volume_section_check(&report->samples);

    html_begin_page(page, facts->title);
    html_paragraph(page, "%d x %d x %d voxels from %d projections, in %s, by %s", grid->size[0],
                   grid->size[1], grid->size[2], job->scan.view_count,
                   text_duration(facts->total_seconds).text, facts->version);
    if (facts->opening) {
        html_append(page, facts->opening);
        html_heading(page, "Verdict");
    }
    verdict_write(page, &job->fit, facts->warnings, facts->notices, check.symptom);
    volume_section_write(page, &report->samples, check.window, job->resources.pool);
    fit_section_write(page, job);
    html_append(page, &report->scan_section);
    tables_write(page, report->given, job, facts);
    return html_end_page(page, error);
}
