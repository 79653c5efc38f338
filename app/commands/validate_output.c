#include "app/commands/validate_output.h"

#include "report/figure.h"
#include "report/plot.h"

static struct short_text shape_name(const struct phantom *phantom, int shape)
{
    if (shape < 0)
        return (struct short_text){""};
    return phantom->shapes[shape].name ? text_short("%s", phantom->shapes[shape].name)
                                       : text_short("shape %d", shape);
}

static struct short_text value_text(const struct grade *grade)
{
    return isnan(grade->value) ? text_short("not found") : text_short("%.4g", grade->value);
}

static struct short_text limit_text(const struct grade *grade)
{
    return text_short("%s %.3g", figure_has_lower_limit(grade->kind) ? "at least" : "within", grade->limit);
}

void validation_print(const struct verdict *verdict, const struct phantom *phantom, struct console *console)
{
    for (const struct grade *grade = verdict->grades; grade < verdict->grades + verdict->count; grade++)
        console_print(console, "%-21s %-16s %10s  %-15s %s", figure_name(grade->kind),
                      shape_name(phantom, grade->shape).text, value_text(grade).text, limit_text(grade).text,
                      grade->has_passed ? "ok" : "MISSED");
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (verdict->left_out[kind])
            console_print(console, "%-21s left out: %s", figure_name(kind), verdict->left_out[kind]);
    console_print(console, "%s", verdict->missed_count ? "FAILED" : "passed");
}

/* Rounded so that the output is reproducible: the last bits of the sums depend on the order of the slices. */
static cJSON *json_figure(double value)
{
    return json_number(text_rounded(value, 6));
}

cJSON *validation_json(const struct verdict *verdict, const struct phantom *phantom, cJSON *result)
{
    cJSON *figures = cJSON_CreateArray(), *left_out = cJSON_CreateObject();
    for (const struct grade *grade = verdict->grades; grade < verdict->grades + verdict->count; grade++) {
        cJSON *figure = json_with(cJSON_CreateObject(), "name", cJSON_CreateString(figure_name(grade->kind)));
        if (grade->shape >= 0)
            figure = json_with(figure, "shape", cJSON_CreateString(shape_name(phantom, grade->shape).text));
        figure = json_with(json_with(figure, "value", json_figure(grade->value)), "limit",
                           json_figure(grade->limit));
        figure = json_with(figure, "limit_is",
                           cJSON_CreateString(figure_has_lower_limit(grade->kind) ? "least" : "most"));
        figures = json_with(figures, NULL, json_with(figure, "passed", cJSON_CreateBool(grade->has_passed)));
    }
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (verdict->left_out[kind])
            left_out = json_with(left_out, figure_name(kind), cJSON_CreateString(verdict->left_out[kind]));
    result = json_with(result, "passed", cJSON_CreateBool(verdict->missed_count == 0));
    result = json_with(result, "rms_error_per_mm", json_figure(verdict->rms_error_per_mm));
    return json_with(json_with(result, "figures", figures), "left_out", left_out);
}

static void plot_mtf(const struct verdict *verdict, const struct inspection *inspection, struct html *html)
{
    enum { POINTS = 60 };
    const struct expectation *expectation = &inspection->expectation;
    const double last_per_mm = 1.25 * expectation_frequency_at(expectation, 0.1) / expectation->pixel_mm;
    double per_mm[POINTS], measured[POINTS], expected[POINTS];
    for (int i = 0; i < POINTS; i++) {
        per_mm[i] = last_per_mm * i / (POINTS - 1);
        measured[i] = edge_mtf(verdict->profile, per_mm[i] * inspection->edge_reach_mm);
        expected[i] = expectation_mtf(expectation, per_mm[i] * expectation->pixel_mm);
    }
    const struct plot_series series[] = {{"measured", per_mm, measured, POINTS, SERIES_LINE},
                                         {"theory for this filter", per_mm, expected, POINTS, SERIES_DASHED}};
    html_plot(html,
              &(struct plot){"mtf", "MTF across the phantom's walls", "cycles/mm", "MTF", series, 2, {0, 1}});
}

static void draw_errors(const struct inspection *inspection, struct html *html)
{
    const struct grid *grid = &inspection->job->parameters.grid;
    const double most_per_mm = 0.2 * inspection->strongest_per_mm;
    for (int i = 0; i < 2; i++) {
        const struct error_picture *picture = &inspection->pictures[i];
        const int along = picture->axes[1];
        html_figure(
            html, &(struct figure){.id = i ? "difference-xz" : "difference-xy",
                                   .caption = i ? "Volume minus ground truth, vertical slice"
                                                : "Volume minus ground truth, middle axial slice",
                                   .values = picture->values,
                                   .columns = picture->counts[0],
                                   .rows = picture->counts[1],
                                   .across = figure_axis_of(grid, 0, (struct span){0, grid->size[0]}),
                                   .along = figure_axis_of(grid, along, (struct span){0, grid->size[along]}),
                                   .shading = SHADING_DIVERGING,
                                   .window = {-most_per_mm, most_per_mm},
                                   .unit = "1/mm"});
    }
}

void validation_write_html(const struct verdict *verdict, const struct inspection *inspection,
                           bool is_simulated, struct html *html)
{
    html_heading(html, "Validation");
    html_banner(html, verdict->missed_count ? MARK_FAIL : MARK_PASS,
                "%s: %d of %d figures are within their limits.", verdict->missed_count ? "Failed" : "Passed",
                verdict->count - verdict->missed_count, verdict->count);
    html_paragraph(html, "%s is compared with the %s phantom.",
                   is_simulated ? "A simulated scan" : "The existing scan",
                   phantom_kind_name(inspection->job->config.simulation.phantom.kind));
    html_begin_table(html, (const char *const[]){"Figure", "Shape", "Value", "Limit"}, 4);
    for (const struct grade *grade = verdict->grades; grade < verdict->grades + verdict->count; grade++) {
        const struct short_text shape = shape_name(inspection->phantom, grade->shape),
                                value = value_text(grade), limit = limit_text(grade);
        html_row(html, grade->has_passed ? MARK_PASS : MARK_FAIL,
                 (const char *const[]){figure_name(grade->kind), shape.text, value.text, limit.text}, 4);
    }
    html_end_table(html);
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (verdict->left_out[kind])
            html_paragraph(html, "%s is left out: %s.", figure_name(kind), verdict->left_out[kind]);
    html_begin_gallery(html);
    draw_errors(inspection, html);
    if (verdict->has_edge)
        plot_mtf(verdict, inspection, html);
    const struct plot_series falloff = {NULL, verdict->cone_deg, verdict->falloff_percent,
                                        verdict->height_count, SERIES_DOTS};
    if (!verdict->left_out[FIGURE_CONE_FALLOFF])
        html_plot(html, &(struct plot){"falloff",
                                       "Error of the mean value against the cone angle",
                                       "cone angle (degrees)",
                                       "error (%)",
                                       &falloff,
                                       1,
                                       {-1, 1}});
    html_end_gallery(html);
}
