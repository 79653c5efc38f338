#include "job/view_findings.h"

#include "config/json_value.h"
#include "core/finding.h"

/* If more of the views are blank or garbled, they may as well be the scan of another sample. */
static const double MOST_FOREIGN_SHARE = 0.4;

/* "7" or "7 to 9", as the files are numbered from 0. */
static struct short_text images_of(const struct scan *scan, struct span views)
{
    const int first = scan_image_of(scan, views.first), last = scan_image_of(scan, span_end(views) - 1);
    return first == last ? text_short("%d", first) : text_short("%d to %d", first, last);
}

void job_report_lines(const struct job *job)
{
    const struct image_transform *transform = &job->scan.transform;
    for (const struct failed_line *line = job->fit.lines; line < job->fit.lines + job->fit.line_count;
         line++) {
        const int first =
                      (line->is_row ? transform->top : transform->left) + transform->bin * line->lines.first,
                  count = transform->bin * line->lines.count;
        finding_repair(
            job->observer, FINDING_FAILED_LINES,
            "detector %s%s failed in projections %s, counting from 0; the pixels there are filled from their "
            "neighbours",
            line->is_row ? "row" : "column",
            (count > 1 ? text_short("s %d to %d", first, first + count - 1) : text_short(" %d", first)).text,
            images_of(&job->scan, line->views).text);
    }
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

static bool judge_faults(struct job *job, enum view_repair *repair, struct error *error)
{
    const struct fit *fit = &job->fit;
    char faults[512];
    const int first = describe_faults(job, faults, sizeof faults);
    int foreign_count = 0;
    for (int view = 0; view < fit->view_count; view++)
        foreign_count += fit->faults[view] == VIEW_BLANK || fit->faults[view] == VIEW_GARBLED;
    if (foreign_count > MOST_FOREIGN_SHARE * fit->view_count)
        return finding_refuse(job->observer, job->config.accept, FINDING_BAD_PROJECTIONS, error,
                              "%d of the %d projections do not belong with the others; counting from 0, they "
                              "are %s. If the files hold "
                              "two scans, choose one with projections.files",
                              fit->fault_count, fit->view_count, faults);
    finding_repair(job->observer, FINDING_BAD_PROJECTIONS,
                   "%d bad projection%s left out; counting from 0: %s; the first is in %s", fit->fault_count,
                   fit->fault_count > 1 ? "s are" : " is", faults, scan_view_name(&job->scan, first));
    snprintf(job->left_out, sizeof job->left_out, "%s", faults);
    *repair = REPAIR_LEAVE_OUT;
    return true;
}

/* The closing step is judged against the steps beside it, which must be those of the files. */
static bool has_whole_ends(const struct scan *scan)
{
    enum { STEPS = 3 };
    return scan_image_of(scan, STEPS) == STEPS &&
           scan_image_of(scan, scan->view_count - 1 - STEPS) == scan->projections.count - 1 - STEPS;
}

/* Only a range that was divided by the count of files puts the repeated view a step short of the first. */
static enum view_repair judge_repeated_end(const struct job *job)
{
    const struct angles_config *angles = &job->config.geometry.angles;
    if (!job->fit.repeats_first || angles->kind != ANGLES_RANGE || angles->includes_end ||
        fabs(remainder(angles->range_deg, 360)) > 1e-6 || !has_whole_ends(&job->scan))
        return REPAIR_NOTHING;
    if (json_find(job->config.document, INCLUDES_END_KEY)) {
        finding_warn(
            job->observer, FINDING_REPEATED_END,
            "the last projection repeats the first, so the angles are stretched by a step; set %s to true",
            INCLUDES_END_KEY);
        return REPAIR_NOTHING;
    }
    finding_repair(job->observer, FINDING_REPEATED_END,
                   "the last projection repeats the first, so %s is set to true", INCLUDES_END_KEY);
    return REPAIR_INCLUDE_END;
}

/* What no repair can cure. Leaving out the views of a stall would not give the later ones their angles back.
 */
static bool refuse_mishaps(const struct job *job, struct error *error)
{
    const struct fit *fit = &job->fit;
    if (fit->stall.count)
        return finding_refuse(
            job->observer, job->config.accept, FINDING_STUCK_STAGE, error,
            "the stage stood still during projections %s, counting from 0, and then turned on from there, so "
            "the later angles are wrong. Leave those projections out and list the true angles in "
            "geometry.angles_deg, or scan again",
            images_of(&job->scan, fit->stall).text);
    if (fit->never_turned)
        return finding_refuse(
            job->observer, job->config.accept, FINDING_STUCK_STAGE, error,
            "all projections are the same, but they are not symmetric about any axis, as those of a round "
            "sample would be. Check that the stage turned, and that projections.files names a scan");
    return !fit->break_view ||
           finding_refuse(job->observer, job->config.accept, FINDING_BROKEN_SERIES, error,
                          "projection %d, counting from 0, in %s, does not continue the series before it: "
                          "the files hold two scans, or some are missing or out of order, or the sample or "
                          "the detector changed there. Choose one scan with projections.files, or drop the "
                          "bad part with projections.leave_out",
                          scan_image_of(&job->scan, fit->break_view),
                          scan_view_name(&job->scan, fit->break_view));
}

bool job_judge_views(struct job *job, enum view_repair *repair, struct error *error)
{
    *repair = REPAIR_NOTHING;
    /* The round after a repair finds a break again, but not a stall. */
    if (job->fit.fault_count && !job->fit.stall.count)
        return judge_faults(job, repair, error);
    if (!refuse_mishaps(job, error))
        return false;
    *repair = judge_repeated_end(job);
    return true;
}
