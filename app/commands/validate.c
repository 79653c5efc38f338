/* `fdkrecon validate`: simulates a phantom's scan if there is none, reconstructs it, and measures the image
 * quality. */
#include "api/companions.h"
#include "app/commands/commands.h"
#include "app/commands/validate_output.h"
#include "job/prepare.h"
#include "job/range.h"
#include "run/resume/fingerprint.h"
#include "run/resume/recovery.h"
#include "run/simulate/placed_phantom.h"
#include "run/validate/scratch.h"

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
                            struct console *console)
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
    companions_save(config, &validation->job, validation->fingerprint, validation->report, facts,
                    &console->session);
    html_free(&opening);
}

static bool reconstruct(struct validation *validation, const struct config *config, struct console *console,
                        struct error *error)
{
    struct job *job = &validation->job;
    if (!job_prepare(config, &console->observer, job, error) ||
        !fingerprint_take(validation->config, job->scan.files, &validation->fingerprint, error) ||
        !job_resolve_final_range(job, error) ||
        !placed_phantom_load(config, scan_view_name(&job->scan, 0), job->scan.projections.count,
                             &job->scan.transform, &console->observer, &validation->placed_phantom, error) ||
        !measurement_start(job, &validation->placed_phantom.phantom, &validation->measurement, error))
        return false;
    struct pipeline_report run;
    const struct report_facts facts = {.stages = &run, .prepare_seconds = session_seconds(&console->session)};
    validation->report = config->output.report ? report_start(config, job) : NULL;
    summary_tell(job, &console->session);
    observer_stage(&console->observer, "reconstructing");
    const bool is_written =
        job_write_volume(job, &(struct sink){take_slices, .context = validation}, &run, error);
    observer_stage(&console->observer, NULL);
    if (!is_written)
        return false;
    /* Save the config and the report even if the evaluation fails: the old ones describe another volume. */
    const bool is_evaluated = quality_evaluate(&validation->measurement, &validation->quality, error);
    save_companions(validation, is_evaluated, facts, console);
    return is_evaluated;
}

static bool show_results(const struct validation *validation, struct console *console, struct error *error)
{
    const struct quality *quality = &validation->quality;
    const struct phantom *phantom = &validation->placed_phantom.phantom;
    validation_print(quality, phantom, console);
    cJSON *result =
        json_with(summary_json(&validation->job), "simulated", cJSON_CreateBool(validation->is_simulated));
    result =
        json_with(result, "phantom", cJSON_CreateString(phantom_kind_name(validation->placed_phantom.kind)));
    char missed[512] = "";
    for (int i = 0, last = -1; i < quality->count; i++)
        if (!quality->figures[i].has_passed && (int)quality->figures[i].kind != last) {
            last = (int)quality->figures[i].kind;
            text_append(missed, sizeof missed, "%s%s", missed[0] ? ", " : "",
                        figure_name(quality->figures[i].kind));
        }
    return console_print_json(console, validation_json(quality, phantom, result), error) &&
           (quality->missed_count == 0 || FAIL(error, "the validation failed on %s", missed));
}

bool command_validate(const struct config *config, struct console *console, struct error *error)
{
    struct validation validation = {.config = config};
    if (!companions_check(config, &console->session, error) ||
        !recovery_check_discardable(config->output.path, &console->observer, error) ||
        !scratch_is_needed(config, &validation.is_simulated, error))
        return false;
    struct scratch scratch = {0};
    bool ok = true;
    if (validation.is_simulated) {
        observer_stage(&console->observer, "simulating");
        ok = scratch_simulate(config, &console->observer, &scratch, error);
        observer_stage(&console->observer, NULL);
    } else {
        observer_note(
            &console->observer, NOTE_NOTICE,
            "the projections exist, so nothing is simulated: that scan is compared with simulation.phantom");
    }
    if (ok) {
        ok = reconstruct(&validation, validation.is_simulated ? &scratch.config : config, console, error) &&
             show_results(&validation, console, error);
        quality_free(&validation.quality);
        report_free(validation.report);
        measurement_free(&validation.measurement);
        placed_phantom_free(&validation.placed_phantom);
        cJSON_Delete(validation.fingerprint);
        job_free(&validation.job);
    }
    scratch_remove(&scratch, &console->observer);
    return ok;
}
