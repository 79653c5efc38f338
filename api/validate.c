/* Simulates a phantom's scan if there is none, reconstructs it, and measures the image
 * quality, which it shows as text, as JSON and in the report. */
#include "api/companions.h"
#include "api/operations.h"
#include "api/summary.h"
#include "job/prepare.h"
#include "job/range.h"
#include "report/figure.h"
#include "report/html.h"
#include "report/plot.h"
#include "run/resume/fingerprint.h"
#include "run/resume/recovery.h"
#include "run/simulate/placed_phantom.h"
#include "run/validate/quality.h"
#include "run/validate/scratch.h"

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

static void validation_print(const struct quality *quality, const struct phantom *phantom,
                             struct session *session)
{
    for (const struct figure_result *entry = quality->figures; entry < quality->figures + quality->count;
         entry++)
        SESSION_PRINT(session, "%-21s %-16s %10s  %-15s %s", figure_name(entry->kind),
                      shape_name(phantom, entry->shape).text, value_text(entry).text, limit_text(entry).text,
                      entry->has_passed ? "ok" : "MISSED");
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        if (quality->left_out[kind])
            SESSION_PRINT(session, "%-21s left out: %s", figure_name(kind), quality->left_out[kind]);
    SESSION_PRINT(session, "%s", quality->missed_count ? "FAILED" : "passed");
}

/* Rounded so that the output is reproducible: the last bits of the sums depend on the order of the slices. */
static cJSON *json_figure(double value)
{
    return json_number(text_rounded(value, 6));
}

/* Adds the figures to `result`, as json_with() does. */
static cJSON *validation_json(const struct quality *quality, const struct phantom *phantom, cJSON *result)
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

static void validation_write_html(const struct quality *quality, const struct measurement *measurement,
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

struct validation {
    const struct config *config; /* the user's */
    bool is_simulated;
    struct job job;
    cJSON *fingerprint; /* saved so that a batch cannot mistake this volume for a real scan's */
    struct placed_phantom placed_phantom;
    struct measurement measurement;
    struct report *report;
    struct quality quality;
};

static bool take_slices(void *context, struct span slices, const void *voxels, struct error *error)
{
    struct validation *validation = context;
    const struct sink *report = report_sink(validation->report);
    return measurement_add_slices(&validation->measurement, slices, voxels, error) &&
           (!report || report->write(report->context, slices, voxels, error));
}

static void save_companions(struct validation *validation, bool is_evaluated, struct report_facts facts,
                            struct session *session)
{
    const struct config *config = validation->config;
    /* Save the user's file names, not the temporary scan's: that is deleted, and `simulate` can write the
     * same scan under those names. */
    struct projections_config *projections = &validation->job.config.projections;
    projections->files = config->projections.files;
    projections->flats.images = config->projections.flats.images;
    projections->darks.images = config->projections.darks.images;

    struct html opening = {0};
    if (config->output.report && is_evaluated)
        validation_write_html(&validation->quality, &validation->measurement, validation->is_simulated,
                              &opening);
    facts.opening = &opening;
    companions_save(config, &validation->job, validation->fingerprint, validation->report, facts, session);
    html_free(&opening);
}

static bool reconstruct(struct validation *validation, const struct config *config, struct session *session,
                        struct error *error)
{
    struct job *job = &validation->job;
    if (!job_prepare(config, &session->observer, job, error) ||
        !fingerprint_take(validation->config, job->scan.files, &validation->fingerprint, error) ||
        !job_resolve_final_range(job, error) ||
        !placed_phantom_load(config, scan_view_name(&job->scan, 0), job->scan.projections.count,
                             &job->scan.transform, &session->observer, &validation->placed_phantom, error) ||
        !measurement_start(job, &validation->placed_phantom.phantom, &validation->measurement, error))
        return false;
    struct pipeline_report run;
    const struct report_facts facts = {.stages = &run, .prepare_seconds = session_seconds(session)};
    validation->report = config->output.report ? report_start(config, job) : NULL;
    summary_tell(job, session);
    observer_stage(&session->observer, "reconstructing");
    const bool is_written =
        job_write_volume(job, &(struct sink){take_slices, .context = validation}, &run, error);
    observer_stage(&session->observer, NULL);
    if (!is_written)
        return false;
    /* Save the config and the report even if the evaluation fails: the old ones describe another volume. */
    const bool is_evaluated = quality_evaluate(&validation->measurement, &validation->quality, error);
    save_companions(validation, is_evaluated, facts, session);
    return is_evaluated;
}

static bool show_results(const struct validation *validation, struct session *session, cJSON **json,
                         struct error *error)
{
    const struct quality *quality = &validation->quality;
    const struct phantom *phantom = &validation->placed_phantom.phantom;
    validation_print(quality, phantom, session);
    cJSON *result = json_with(summary_json(&validation->job, session), "simulated",
                              cJSON_CreateBool(validation->is_simulated));
    result =
        json_with(result, "phantom", cJSON_CreateString(phantom_kind_name(validation->placed_phantom.kind)));
    char missed[512] = "";
    for (int i = 0, last = -1; i < quality->count; i++)
        if (!quality->figures[i].has_passed && (int)quality->figures[i].kind != last) {
            last = (int)quality->figures[i].kind;
            text_append(missed, sizeof missed, "%s%s", missed[0] ? ", " : "",
                        figure_name(quality->figures[i].kind));
        }
    *json = validation_json(quality, phantom, result);
    return quality->missed_count == 0 || FAIL(error, "the validation failed on %s", missed);
}

bool operation_validate(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error)
{
    struct validation validation = {.config = config};
    const struct scan_inputs *arrays = &operands->supplies.inputs;
    if (arrays->projections || arrays->flats || arrays->darks || operands->outputs.supply)
        return REFUSE(error, "a validation works on files, and takes no arrays");
    if (config->simulation.volume_path)
        return REFUSE(
            error, "simulation.volume: `validate` measures the shapes of a phantom, and a volume file has "
                   "none. Remove the key; or run `fdkrecon simulate` with simulation.truth, reconstruct, and "
                   "give both volumes to `fdkrecon compare`");
    if (!companions_check(config, session, error) ||
        !recovery_check_discardable(config->output.path, &session->observer, error) ||
        !scratch_is_needed(config, &validation.is_simulated, error))
        return false;
    struct scratch scratch = {0};
    bool ok = true;
    if (validation.is_simulated) {
        observer_stage(&session->observer, "simulating");
        ok = scratch_simulate(config, &session->observer, &scratch, error);
        observer_stage(&session->observer, NULL);
    } else {
        observer_note(
            &session->observer, NOTE_NOTICE,
            "the projections exist, so nothing is simulated: that scan is compared with simulation.phantom");
    }
    if (ok) {
        ok = reconstruct(&validation, validation.is_simulated ? &scratch.config : config, session, error) &&
             show_results(&validation, session, result, error);
        quality_free(&validation.quality);
        report_free(validation.report);
        measurement_free(&validation.measurement);
        placed_phantom_free(&validation.placed_phantom);
        cJSON_Delete(validation.fingerprint);
        job_free(&validation.job);
    }
    scratch_remove(&scratch, &session->observer);
    return ok;
}
