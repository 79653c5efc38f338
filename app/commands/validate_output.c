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

static struct short_text value_text(const struct figure_result *entry)
{
    return isnan(entry->value) ? text_short("not found") : text_short("%.4g", entry->value);
}

static struct short_text limit_text(const struct figure_result *entry)
{
    return text_short("%s %.3g", figure_has_lower_limit(entry->kind) ? "at least" : "within", entry->limit);
}

void validation_print(const struct quality *quality, const struct phantom *phantom, struct console *console)
{
    for (const struct figure_result *entry = quality->figures; entry < quality->figures + quality->count;
         entry++)
        console_print(console, "%-21s %-16s %10s  %-15s %s", figure_name(entry->kind),
                      shape_name(phantom, entry->shape).text, value_text(entry).text, limit_text(entry).text,
                      entry->has_passed ? "ok" : "MISSED");
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (quality->left_out[kind])
            console_print(console, "%-21s left out: %s", figure_name(kind), quality->left_out[kind]);
    console_print(console, "%s", quality->missed_count ? "FAILED" : "passed");
}

/* Rounded so that the output is reproducible: the last bits of the sums depend on the order of the slices. */
static cJSON *json_figure(double value)
{
    return json_number(text_rounded(value, 6));
}

cJSON *validation_json(const struct quality *quality, const struct phantom *phantom, cJSON *result)
{
    cJSON *figures = cJSON_CreateArray(), *left_out = cJSON_CreateObject();
    for (const struct figure_result *entry = quality->figures; entry < quality->figures + quality->count;
         entry++) {
        cJSON *figure = json_with(cJSON_CreateObject(), "name", cJSON_CreateString(figure_name(entry->kind)));
        if (entry->shape >= 0)
            figure = json_with(figure, "shape", cJSON_CreateString(shape_name(phantom, entry->shape).text));
        figure = json_with(json_with(figure, "value", json_figure(entry->value)), "limit",
                           json_figure(entry->limit));
        figure = json_with(figure, "limit_is",
                           cJSON_CreateString(figure_has_lower_limit(entry->kind) ? "least" : "most"));
        figures = json_with(figures, NULL, json_with(figure, "passed", cJSON_CreateBool(entry->has_passed)));
    }
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (quality->left_out[kind])
            left_out = json_with(left_out, figure_name(kind), cJSON_CreateString(quality->left_out[kind]));
    result = json_with(result, "passed", cJSON_CreateBool(quality->missed_count == 0));
    result = json_with(result, "rms_error_per_mm", json_figure(quality->rms_error_per_mm));
    return json_with(json_with(result, "figures", figures), "left_out", left_out);
}

static void plot_mtf(const struct quality *quality, const struct measurement *measurement, struct html *html)
{
    enum { POINTS = 60 };
    const struct prediction *prediction = &measurement->prediction;
    const double last_per_mm = 1.25 * prediction_frequency_at(prediction, 0.1) / prediction->pixel_mm;
    double per_mm[POINTS], measured[POINTS], expected[POINTS];
    for (int i = 0; i < POINTS; i++) {
        per_mm[i] = last_per_mm * i / (POINTS - 1);
        measured[i] = edge_mtf(quality->profile, per_mm[i] * measurement->edge_half_width_mm);
        expected[i] = prediction_mtf(prediction, per_mm[i] * prediction->pixel_mm);
    }
    const struct plot_series series[] = {{"measured", per_mm, measured, POINTS, SERIES_LINE},
                                         {"theory for this filter", per_mm, expected, POINTS, SERIES_DASHED}};
    html_plot(html,
              &(struct plot){"mtf", "MTF across the phantom's walls", "cycles/mm", "MTF", series, 2, {0, 1}});
}

static void draw_errors(const struct measurement *measurement, struct html *html)
{
    const struct grid *grid = &measurement->job->parameters.grid;
    const double most_per_mm = 0.2 * measurement->max_contrast_per_mm;
    for (int i = 0; i < 2; i++) {
        const struct error_picture *picture = &measurement->pictures[i];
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

void validation_write_html(const struct quality *quality, const struct measurement *measurement,
                           bool is_simulated, struct html *html)
{
    html_heading(html, "Validation");
    html_banner(html, quality->missed_count ? MARK_FAIL : MARK_PASS,
                "%s: %d of %d figures are within their limits.", quality->missed_count ? "Failed" : "Passed",
                quality->count - quality->missed_count, quality->count);
    html_paragraph(html, "%s is compared with the %s phantom.",
                   is_simulated ? "A simulated scan" : "The existing scan",
                   phantom_kind_name(measurement->job->config.simulation.phantom.kind));
    html_begin_table(html, (const char *const[]){"Figure", "Shape", "Value", "Limit"}, 4);
    for (const struct figure_result *entry = quality->figures; entry < quality->figures + quality->count;
         entry++) {
        const struct short_text shape = shape_name(measurement->phantom, entry->shape),
                                value = value_text(entry), limit = limit_text(entry);
        html_row(html, entry->has_passed ? MARK_PASS : MARK_FAIL,
                 (const char *const[]){figure_name(entry->kind), shape.text, value.text, limit.text}, 4);
    }
    html_end_table(html);
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (quality->left_out[kind])
            html_paragraph(html, "%s is left out: %s.", figure_name(kind), quality->left_out[kind]);
    html_begin_gallery(html);
    draw_errors(measurement, html);
    if (quality->has_edge)
        plot_mtf(quality, measurement, html);
    const struct plot_series falloff = {NULL, quality->cone_deg, quality->falloff_percent,
                                        quality->height_count, SERIES_DOTS};
    if (!quality->left_out[FIGURE_CONE_FALLOFF])
        html_plot(html, &(struct plot){"falloff",
                                       "Error of the mean value against the cone angle",
                                       "cone angle (degrees)",
                                       "error (%)",
                                       &falloff,
                                       1,
                                       {-1, 1}});
    html_end_gallery(html);
}
