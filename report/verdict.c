#include "report/verdict.h"

#include "report/plot.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct verdict verdict_of(const struct fit *fit, const struct text_list *warnings,
                          const struct text_list *notices)
{
    struct verdict verdict = {0};
    struct finding_entry entry;
    for (struct finding_cursor cursor = {warnings, notices, 0}; finding_next(&cursor, &entry);)
        ++*(entry.action == FINDING_WARNED ? &verdict.warned : &verdict.repaired);
    const int count = verdict.warned + verdict.repaired;
    char *text = verdict.text;
    if (count == 0)
        text_append(text, sizeof verdict.text, "no fault found");
    else if (verdict.warned && verdict.repaired)
        text_append(text, sizeof verdict.text, "%d faults found, %d of them repaired", count,
                    verdict.repaired);
    else
        text_append(text, sizeof verdict.text, "%d fault%s found%s", count, count > 1 ? "s" : "",
                    verdict.warned ? ", not repaired" : " and repaired");
    if (fit_is_measured(fit))
        text_append(text, sizeof verdict.text, "; the volume matches the projections to within %g%%",
                    text_rounded(100 * fit->residual.plain, 2));
    else
        text_append(text, sizeof verdict.text, "; the volume was not compared with the projections");
    return verdict;
}

static void write_finding(struct html *html, const struct finding_entry *entry)
{
    char message[2048] = "";
    text_append(message, sizeof message, "%c%.*s.", toupper((unsigned char)entry->text[0]), entry->length - 1,
                entry->text + 1);
    /* A message that starts with a key keeps it as it is typed. */
    if (strcspn(entry->text, ".") < strcspn(entry->text, " "))
        message[0] = entry->text[0];
    const char *action = finding_action_word(entry->action);
    html_markup(html, "<p class=\"finding %s\"><b>%s</b> <code>%s</code> <span>", action, action,
                FINDING_NAMES[entry->finding]);
    html_text(html, message);
    html_markup(html, "</span></p>\n");
}

void verdict_write(struct html *html, const struct fit *fit, const struct text_list *warnings,
                   const struct text_list *notices, const char *symptom)
{
    const struct verdict verdict = verdict_of(fit, warnings, notices);
    /* Never green: a mirrored volume or a wrong scale explains the projections just as well. */
    html_markup(html, "<div id=\"notes\">\n<p id=\"verdict\" class=\"banner %s\"><b>Verdict:</b> ",
                symptom          ? "fail"
                : verdict.warned ? "warning"
                                 : "");
    html_text(html, symptom ? symptom : verdict.text);
    html_markup(html, "%s</p>\n", symptom ? "" : ".");
    struct finding_entry entry;
    for (int pass = 0; pass < 2; pass++)
        for (struct finding_cursor cursor = {warnings, notices, 0}; finding_next(&cursor, &entry);)
            if (entry.action == (pass == 0 ? FINDING_WARNED : FINDING_REPAIRED))
                write_finding(html, &entry);
    for (int i = 0; i < warnings->count; i++)
        if (!text_is_finding(warnings->items[i]))
            html_banner(html, MARK_WARNING, "Warning: %s", warnings->items[i]);
    for (int i = 0; i < notices->count; i++)
        if (!text_is_finding(notices->items[i])) {
            html_markup(html, "<p class=\"note\">Note: ");
            html_text(html, notices->items[i]);
            html_markup(html, "</p>\n");
        }
    html_markup(html, "</div>\n");
}

/* A value for each projection that projections.every selects, so that those left out break the line. */
struct curves {
    int count;
    double *numbers, *first, *second;
};

static void plot_residuals(struct html *html, const struct job *job, const struct curves *curves)
{
    const struct scan *scan = &job->scan;
    for (int i = 0; i < curves->count; i++) {
        curves->first[i] = NAN;
        curves->second[i] = 0;
    }
    for (int view = 0; view < int_min(scan->view_count, job->fit.view_count); view++) {
        const int i = scan_image_of(scan, view) / scan->every;
        curves->first[i] = 100 * job->fit.view_residuals[view];
        curves->second[i] = NAN;
    }
    const struct plot_series series[] = {
        {NULL, curves->numbers, curves->first, curves->count, SERIES_LINE},
        {"left out", curves->numbers, curves->second, curves->count, SERIES_DOTS}};
    html_plot(html, &(struct plot){
                        "residual",
                        "What a coarse volume, projected again, leaves unexplained in each projection. "
                        "A smooth curve is normal. A spike or a step means that something changed there.",
                        "projection",
                        "residual (% of the RMS line integral)",
                        series,
                        scan->view_count < curves->count ? 2 : 1,
                        {0, 1}});
}

static void plot_shifts(struct html *html, const struct job *job, const struct curves *curves)
{
    const struct scan *scan = &job->scan;
    const struct number_rows *shifts = &job->config.corrections.drift.shifts_px;
    const bool is_shifted = job->config.corrections.drift.has_shifts;
    for (int i = 0; i < curves->count; i++)
        curves->first[i] = curves->second[i] = NAN;
    for (int view = 0; view < scan->view_count; view++) {
        const size_t image = (size_t)scan_image_of(scan, view), i = image / (size_t)scan->every;
        curves->first[i] = is_shifted ? shifts->numbers[2 * image] : 0;
        curves->second[i] = is_shifted ? shifts->numbers[2 * image + 1] : 0;
    }
    const struct plot_series series[] = {
        {"to the right", curves->numbers, curves->first, curves->count, SERIES_LINE},
        {"down", curves->numbers, curves->second, curves->count, SERIES_DASHED}};
    html_plot(html,
              &(struct plot){"shifts",
                             is_shifted ? "How far the sample's image had moved in each projection. These "
                                          "shifts were corrected."
                                        : "No projection was shifted to correct drift or jitter.",
                             "projection",
                             "shift (unbinned pixels)",
                             series,
                             COUNT_OF(series),
                             {-1, 1}});
}

void fit_section_write(struct html *html, const struct job *job)
{
    if (!fit_is_measured(&job->fit))
        return;
    const size_t count = (size_t)divide_up(job->scan.projections.count, job->scan.every);
    double *values = calloc(3 * count, sizeof *values);
    html->has_failed |= !values;
    if (!values)
        return;
    const struct curves curves = {(int)count, values, values + count, values + 2 * count};
    for (int i = 0; i < curves.count; i++)
        curves.numbers[i] = i * job->scan.every;
    html_heading(html, "Fit");
    html_begin_gallery(html);
    plot_residuals(html, job, &curves);
    plot_shifts(html, job, &curves);
    html_end_gallery(html);
    free(values);
}
