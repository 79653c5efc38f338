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
        text_append(text, sizeof verdict.text, "; the volume explains the projections to %.2g%%",
                    100 * fit->residual.plain);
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

/* Both plots are given two arrays with room for a value of each view. */
static void plot_residuals(struct html *html, const struct fit *fit, double *used, double *left_out)
{
    for (int view = 0; view < fit->view_count; view++) {
        const bool is_left_out = fit->faults && fit->faults[view] != VIEW_GOOD;
        used[view] = is_left_out ? NAN : 100 * fit->view_residuals[view];
        left_out[view] = is_left_out ? 0 : NAN;
    }
    const struct plot_series series[] = {{NULL, NULL, used, fit->view_count, SERIES_LINE},
                                         {"left out", NULL, left_out, fit->view_count, SERIES_DOTS}};
    html_plot(html, &(struct plot){
                        "residual",
                        "What a coarse volume, projected again, leaves unexplained in each projection. "
                        "A smooth curve is normal. A spike or a step means that something changed there.",
                        "projection",
                        "residual (% of the RMS line integral)",
                        series,
                        fit->fault_count ? 2 : 1,
                        {0, 1}});
}

static void plot_shifts(struct html *html, const struct fit *fit, double *across, double *down)
{
    for (int view = 0; view < fit->view_count; view++) {
        across[view] = fit->shifts_px ? fit->shifts_px[view][0] : 0;
        down[view] = fit->shifts_px ? fit->shifts_px[view][1] : 0;
    }
    const struct plot_series series[] = {{"across", NULL, across, fit->view_count, SERIES_LINE},
                                         {"down", NULL, down, fit->view_count, SERIES_DASHED}};
    html_plot(html, &(struct plot){"shifts",
                                   fit->shifts_px
                                       ? "How far the sample's image had moved in each projection. These "
                                         "shifts were corrected."
                                       : "No projection was shifted to correct drift or jitter.",
                                   "projection",
                                   "shift (pixels)",
                                   series,
                                   COUNT_OF(series),
                                   {-1, 1}});
}

void fit_section_write(struct html *html, const struct fit *fit)
{
    if (!fit_is_measured(fit))
        return;
    double *values = calloc(2 * (size_t)fit->view_count, sizeof *values);
    html->has_failed |= !values;
    if (!values)
        return;
    html_heading(html, "Fit");
    html_begin_gallery(html);
    plot_residuals(html, fit, values, values + fit->view_count);
    plot_shifts(html, fit, values, values + fit->view_count);
    html_end_gallery(html);
    free(values);
}
