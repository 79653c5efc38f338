#include "job/check.h"

#include "config/json_value.h"
#include "core/finding.h"
#include "fit/bad_views.h"
#include "fit/lines.h"
#include "fit/still_views.h"
#include "job/drift.h"
#include "job/explain.h"
#include "job/repairs.h"

#include <stdlib.h>

/* The last one repairs nothing. */
enum { MOST_ROUNDS = 6 };

/* If more of the views are blank or garbled, they may as well be the scan of another sample. */
static const double MOST_FOREIGN_SHARE = 0.4;

struct round {
    struct job *job;
    const struct observer *observer; /* the job's own */
    bool may_repair, is_repaired;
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

/* "7" or "7 to 9", as the files are numbered from 0. */
static struct short_text images_of(const struct scan *scan, struct span views)
{
    const int first = scan_image_of(scan, views.first), last = scan_image_of(scan, span_end(views) - 1);
    return first == last ? text_short("%d", first) : text_short("%d to %d", first, last);
}

static bool repair_lines(struct round *round, struct error *error)
{
    struct job *job = round->job;
    const struct image_transform *transform = &job->scan.transform;
    if (!lines_find(&round->checked, &job->fit, error))
        return false;
    for (const struct failed_line *line = job->fit.lines; line < job->fit.lines + job->fit.line_count;
         line++) {
        const int first =
                      (line->is_row ? transform->top : transform->left) + transform->bin * line->lines.first,
                  count = transform->bin * line->lines.count;
        finding_repair(
            round->observer, FINDING_FAILED_LINES,
            "detector %s%s failed in projections %s, counting from 0; the pixels there are filled from their "
            "neighbours",
            line->is_row ? "row" : "column",
            (count > 1 ? text_short("s %d to %d", first, first + count - 1) : text_short(" %d", first)).text,
            images_of(&job->scan, line->views).text);
    }
    if (job->fit.line_count == 0)
        return true;
    begin_repair(round);
    return job_repair_faults(job, &job->fit, error);
}

/* Lists the first few runs of bad views, with the reasons. Returns the first bad view. */
static int describe_faults(const struct job *job, char *text, size_t capacity)
{
    enum { MOST_NAMED = 6 };
    static const char *const reasons[VIEW_FAULTS] = {[VIEW_BLACK] = "black",
                                                     [VIEW_BLANK] = "blank, with no sample",
                                                     [VIEW_GARBLED] = "garbled",
                                                     [VIEW_FROZEN] =
                                                         "frozen: the stage or the detector stopped"};
    const struct fit *fit = &job->fit;
    int first_bad = 0;
    text[0] = '\0';
    for (int first = 0, end = 0, named = 0; first < fit->view_count && named <= MOST_NAMED; first = end) {
        while (end < fit->view_count && fit->faults[end] == fit->faults[first])
            end++;
        if (fit->faults[first] == VIEW_GOOD)
            continue;
        first_bad = named ? first_bad : first;
        if (named++ == MOST_NAMED)
            text_append(text, capacity, ", and others");
        else
            text_append(text, capacity, "%s%s (%s)", named > 1 ? ", " : "",
                        images_of(&job->scan, span_between(first, end)).text, reasons[fit->faults[first]]);
    }
    return first_bad;
}

static bool leave_out_views(struct round *round, struct error *error)
{
    struct job *job = round->job;
    const struct fit *fit = &job->fit;
    char faults[512];
    const int first = describe_faults(job, faults, sizeof faults);
    int foreign_count = 0;
    for (int view = 0; view < fit->view_count; view++)
        foreign_count += fit->faults[view] == VIEW_BLANK || fit->faults[view] == VIEW_GARBLED;
    if (!round->checked.reprojected || foreign_count > MOST_FOREIGN_SHARE * fit->view_count)
        return finding_refuse(round->observer, job->config.accept, FINDING_BAD_PROJECTIONS, error,
                              "%d of the %d projections do not belong with the others; counting from 0, they "
                              "are %s. If the files hold "
                              "two scans, choose one with projections.files",
                              fit->fault_count, fit->view_count, faults);
    finding_repair(round->observer, FINDING_BAD_PROJECTIONS,
                   "%d bad projection%s left out; counting from 0: %s; the first is in %s", fit->fault_count,
                   fit->fault_count > 1 ? "s are" : " is", faults, scan_view_name(&job->scan, first));
    snprintf(job->left_out, sizeof job->left_out, "%s", faults);
    begin_repair(round);
    return job_repair_faults(job, fit, error);
}

/* Only a range that was divided by the count of files puts the repeated view a step short of the first. */
static bool repair_repeated_end(struct round *round, struct error *error)
{
    static const char KEY[] = "geometry.angles_deg.includes_end";
    struct job *job = round->job;
    const struct angles_config *angles = &job->config.geometry.angles;
    if (!job->fit.repeats_first || angles->kind != ANGLES_RANGE || angles->includes_end ||
        fabs(remainder(angles->range_deg, 360)) > 1e-6 || job->scan.view_count != job->scan.projections.count)
        return true;
    if (json_find(job->config.document, KEY)) {
        finding_warn(
            round->observer, FINDING_REPEATED_END,
            "the last projection repeats the first, so the angles are stretched by a step; set %s to true",
            KEY);
        return true;
    }
    finding_repair(round->observer, FINDING_REPEATED_END,
                   "the last projection repeats the first, so %s is set to true", KEY);
    begin_repair(round);
    return job_change_key(job, KEY, cJSON_CreateTrue(), error);
}

static bool repair_views(struct round *round, struct error *error)
{
    struct job *job = round->job;
    struct fit *fit = &job->fit;
    if (!bad_views_find(&round->checked, fit, error) || !still_views_find(&round->checked, fit, error))
        return false;
    /* Leaving out the frozen views would not give the later ones their angles back. */
    if (fit->stall.count)
        return finding_refuse(
            round->observer, job->config.accept, FINDING_STUCK_STAGE, error,
            "the stage stood still during projections %s, counting from 0, and then turned on from there, so "
            "the later angles are wrong. Leave those projections out and list the true angles in "
            "geometry.angles_deg, or scan again",
            images_of(&job->scan, fit->stall).text);
    return fit->fault_count ? leave_out_views(round, error) : repair_repeated_end(round, error);
}

/* What no repair can cure. */
static bool refuse_mishaps(struct round *round, struct error *error)
{
    struct job *job = round->job;
    struct fit *fit = &job->fit;
    if (fit->never_turned)
        return finding_refuse(
            round->observer, job->config.accept, FINDING_STUCK_STAGE, error,
            "all projections are the same, but they are not symmetric about any axis, as those of a round "
            "sample would be. Check that the stage turned, and that projections.files names a scan");
    if (!bad_views_find_break(&round->checked, fit, error))
        return false;
    return !fit->break_view ||
           finding_refuse(round->observer, job->config.accept, FINDING_BROKEN_SERIES, error,
                          "projection %d, counting from 0, in %s, does not continue the series before it: "
                          "the files hold two "
                          "scans, or some are missing, or the sample or the detector changed there. Choose "
                          "one scan with "
                          "projections.files, or drop the bad part with projections.leave_out",
                          scan_image_of(&job->scan, fit->break_view),
                          scan_view_name(&job->scan, fit->break_view));
}

static bool act_on(struct round *round, const struct explanation *explanation, struct error *error)
{
    const bool adopts = round->may_repair && explanation_is_adoptable(explanation, &round->job->config);
    if (adopts)
        begin_repair(round);
    return job_apply_explanation(round->job, explanation, adopts, error);
}

/* A stage that stuck or a broken series, even if accepted, would only be mistaken for other angles. */
static bool judge_description(struct round *round, struct error *error)
{
    const struct fit *fit = &round->job->fit;
    struct explanation explanation;
    return refuse_mishaps(round, error) &&
           (fit->never_turned || fit->stall.count || fit->break_view ||
            (explain_geometry(&round->checked, &explanation, error) && act_on(round, &explanation, error)));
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
        (!job->is_settled && !explain_layout(&round->checked, &explanation, error)))
        return false;
    /* In another layout, the images are no projections, so nothing more can be said of them. */
    if (explanation_is_found(&explanation))
        return act_on(round, &explanation, error);
    if (round->may_repair && !repair_views(round, error))
        return false;
    if (!round->is_repaired && !job->is_settled && !judge_description(round, error))
        return false;
    if (round->is_repaired)
        return true;
    release_notes(round);
    const struct residual *residual = &job->fit.residual;
    if (round->checked.reprojected)
        observer_note(job->observer, NOTE_DETAIL,
                      "a coarse volume leaves %.3g of the line integrals unexplained, %.3g of their slopes, "
                      "and %.3g of the slopes' changes",
                      residual->plain, residual->slopes, residual->moving);
    return job_correct_drift(job, &round->unaligned, &round->checked, error);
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
        .calibration = &job->calibration};
    if (is_measured)
        return check_scan(round, error);
    /* A line that sticks at the top of the range looks far brighter than the flat field, which is refused. */
    struct error ignored;
    return error->kind == ERROR_REFUSED && round->may_repair &&
           job->calibration.apparent_values == APPARENT_AS_STATED && repair_lines(round, &ignored) &&
           round->is_repaired;
}

bool job_check_fit(struct job *job, bool (*measure)(struct job *job, struct error *error),
                   struct error *error)
{
    for (int count = 1;; count++) {
        struct round round = {job, job->observer, !job->is_settled && count < MOST_ROUNDS,
                              .unaligned = job->config.geometry};
        const bool ok = run_round(&round, measure, error);
        release_notes(&round);
        fit_close(&round.checked);
        if (!ok || !round.is_repaired)
            return ok;
    }
}
