#include "job/check.h"

#include "config/json_value.h"
#include "core/finding.h"
#include "fit/bad_views.h"
#include "fit/lines.h"
#include "job/drift.h"
#include "job/explain.h"
#include "job/repairs.h"
#include "job/stack.h"
#include "job/view_findings.h"

#include <stdlib.h>

/* The last one repairs nothing. */
enum { MOST_ROUNDS = 10 };

struct round {
    struct job *job;
    const struct observer *observer; /* the job's own */
    bool may_repair, reads_all_rows, is_drift_measured;
    bool is_repaired, wants_all_rows; /* the second implies the first */
    struct geometry_config unaligned; /* the job's, with its "auto"s */
    struct fit_scan checked;

    /* The notes of the calibration and the alignment wait here, each after a digit for its level. */
    struct mutex lock;
    struct text_list notes;
};

static void hold_note(void *context, enum note_level level, const char *text)
{
    struct round *round = context;
    struct error error;

    /* A kind of values that was adopted stays so in the later rounds, which will not say it again. */
    const bool lasts = level == NOTE_NOTICE &&
                       text_ends_with(text, text_short("[%s]", FINDING_NAMES[FINDING_WRONG_VALUES]).text);
    mutex_lock(&round->lock);
    const bool is_held =
        !lasts && text_list_take(&round->notes, text_format("%d%s", (int)level, text), &error);
    mutex_unlock(&round->lock);
    if (!is_held)
        observer_note(round->observer, level, "%s", text);
}

static bool wants_stop(void *context)
{
    struct error ignored;
    return !observer_may_continue(((const struct round *)context)->observer, &ignored);
}

static void show_progress(void *context, double fraction_done)
{
    observer_progress(((const struct round *)context)->observer, fraction_done);
}

static void show_stage(void *context, const char *name)
{
    observer_stage(((const struct round *)context)->observer, name);
}

/* Passes the notes on, unless a repair has made them void. */
static void release_notes(struct round *round)
{
    for (int i = 0; !round->is_repaired && i < round->notes.count; i++)
        observer_note(round->observer, (enum note_level)(round->notes.items[i][0] - '0'), "%s",
                      round->notes.items[i] + 1);
    text_list_free(&round->notes);
    round->notes = (struct text_list){0};
}

/* Call this before changing the job's config. The next round finds the "auto"s afresh. */
static void begin_repair(struct round *round)
{
    round->is_repaired = true;
    round->job->config.geometry = round->unaligned;
}

/* Of a large scan, few rows are read at first. Their aliasing can mimic a fault, as when layers jitter up and
 * down. So if they show one, this ends the round, and the next reads all rows. */
static bool must_confirm(struct round *round)
{
    if (!coarse_skips_rows(&round->checked.stack.spec))
        return false;
    begin_repair(round);
    return round->wants_all_rows = true;
}

static bool repair_lines(struct round *round, struct error *error)
{
    struct job *job = round->job;
    if (!lines_find(&round->checked, &job->fit, error))
        return false;
    if (job->fit.line_count == 0)
        return true;
    job_report_lines(job);
    begin_repair(round);
    return job_repair_faults(job, &job->fit, error);
}

/* Black projections are plain in any rows. */
static bool needs_detail(const struct fit *fit)
{
    bool needs = fit->never_turned || fit->stall.count || fit->break_view;
    for (int view = 0; view < fit->view_count; view++)
        needs |= fit->faults[view] != VIEW_GOOD && fit->faults[view] != VIEW_BLACK;
    return needs;
}

static bool repair_views(struct round *round, struct error *error)
{
    struct job *job = round->job;
    enum view_repair repair = REPAIR_NOTHING;
    if (!bad_views_find(&round->checked, &job->fit, error))
        return false;
    if (needs_detail(&job->fit) && must_confirm(round))
        return true;
    if (!job_judge_views(job, &repair, error))
        return false;
    /* Faults that were accepted stay in the run, but must not mislead the rest of the check. */
    if (repair == REPAIR_NOTHING)
        return fit_leave_out_faults(&round->checked, &job->fit, error);
    begin_repair(round);
    return repair == REPAIR_LEAVE_OUT ? job_repair_faults(job, &job->fit, error)
                                      : job_change_key(job, INCLUDES_END_KEY, cJSON_CreateTrue(), error);
}

/* Bad projections and failed lines are numbered in the stated layout, and would be other pixels in another.
 */
static bool lists_faults(const struct config *config)
{
    return config->projections.leave_out.count || config->corrections.failed_columns.count ||
           config->corrections.failed_rows.count;
}

static bool act_on(struct round *round, const struct explanation *explanation, struct error *error)
{
    if (explanation_is_found(explanation) && must_confirm(round))
        return true;
    const bool adopts = round->may_repair && explanation_is_adoptable(explanation, &round->job->config) &&
                        !(explanation->finding == FINDING_WRONG_LAYOUT && lists_faults(&round->job->config));
    if (adopts)
        begin_repair(round);
    return job_apply_explanation(round->job, explanation, adopts, error);
}

/* A stage that stuck or a broken series, even if accepted, would only be mistaken for other angles. */
static bool judge_description(struct round *round, struct error *error)
{
    const struct fit *fit = &round->job->fit;
    struct job *job = round->job;
    struct explanation explanation;
    if (fit->never_turned || fit->stall.count || fit->break_view)
        return true;
    if (!job_follow_drift(job, &round->checked, error) ||
        !job_explain_circle(&round->checked, explain_geometry, &explanation, error) ||
        (!explanation_is_found(&explanation) && !explain_orbit(&round->checked, &explanation, error)))
        return false;
    if (!explanation.may_be_drift || round->checked.orbit.kind == ORBIT_STACK ||
        coarse_skips_rows(&round->checked.stack.spec) || job->config.corrections.drift.has_shifts)
        return act_on(round, &explanation, error);
    release_notes(round);
    round->is_drift_measured = true;
    if (!job_correct_drift(job, &round->unaligned, &round->checked, error))
        return false;
    struct explanation with_shifts = explanation;
    return (!job->config.corrections.drift.has_shifts ||
            explain_geometry(&round->checked, &with_shifts, error)) &&
           (!explanation_is_found(&with_shifts) || act_on(round, &explanation, error));
}

/* Each kind of repair ends the round, since the next kind would be misled by what it repairs. */
static bool check_scan(struct round *round, struct error *error)
{
    struct job *job = round->job;
    if (round->may_repair && !repair_lines(round, error))
        return false;
    if (round->is_repaired)
        return true;
    struct explanation explanation = {0};
    if (!fit_open(&round->checked, &job->fit, error) ||
        (!job->is_settled && !job_explain_circle(&round->checked, explain_layout, &explanation, error)))
        return false;
    if (!job->is_settled && !explanation_is_found(&explanation) &&
        !explain_order(&round->checked, &explanation, error))
        return false;
    if (!act_on(round, &explanation, error) ||
        (!round->is_repaired && round->may_repair && !repair_views(round, error)))
        return false;
    /* Another layout or order, even if accepted, would only be mistaken for other angles. */
    if (!round->is_repaired && !job->is_settled && !explanation_is_found(&explanation) &&
        !judge_description(round, error))
        return false;
    if (round->is_repaired)
        return true;
    release_notes(round);
    if (!job_refine_stack(job, &round->checked, error))
        return false;
    const struct residual *residual = &job->fit.residual;
    if (round->checked.reprojected)
        observer_note(job->observer, NOTE_DETAIL,
                      "a coarse volume leaves %.3g of the line integrals unexplained, %.3g of their slopes, "
                      "and %.3g of the slopes' changes",
                      residual->plain, residual->slopes, residual->moving);
    return round->is_drift_measured || job_correct_drift(job, &round->unaligned, &round->checked, error);
}

static bool run_round(struct round *round, bool (*measure)(struct job *job, struct error *error),
                      struct error *error)
{
    struct job *job = round->job;
    const struct observer holder = {hold_note, show_progress, wants_stop, round, show_stage};
    calibration_free(&job->calibration);
    fit_free(&job->fit);
    job->observer = &holder;
    const bool is_measured = measure(job, error);
    job->observer = round->observer;
    const uint64_t gain_bytes =
        job->calibration.gains ? scan_pixels(&job->scan) * sizeof *job->calibration.gains : 0;
    round->checked = (struct fit_scan){
        {job->resources.pool, job->observer,
         size_less(budget_host_bytes(&job->resources), fit_held_bytes(&job->scan) + gain_bytes)},
        &job->config,
        &job->scan,
        .calibration = &job->calibration,
        .reads_all_rows = round->reads_all_rows};
    if (is_measured)
        return check_scan(round, error);
    /* A line that sticks at the top of the range looks far brighter than the flat field, which is refused. */
    if (error->kind != ERROR_REFUSED || !round->may_repair ||
        job->calibration.apparent_values != APPARENT_AS_STATED)
        return false;
    struct error later;
    if (repair_lines(round, &later))
        return round->is_repaired;
    if (later.kind != ERROR_REFUSED)
        *error = later;
    return false;
}

bool job_check_fit(struct job *job, bool (*measure)(struct job *job, struct error *error),
                   struct error *error)
{
    bool reads_all_rows = false;
    for (int count = 1;; count++) {
        struct round round = {job, job->observer, !job->is_settled && count < MOST_ROUNDS, reads_all_rows,
                              .unaligned = job->config.geometry};
        const bool ok = run_round(&round, measure, error);
        release_notes(&round);
        fit_close(&round.checked);
        if (!ok || !round.is_repaired)
            return ok;
        reads_all_rows = round.wants_all_rows;
    }
}
