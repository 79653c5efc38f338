/* Writes the projections, flats and darks of a phantom or a volume file. */
#include "run/simulate/simulate.h"
#include "api/operations.h"
#include "api/summary.h"

bool operation_simulate(const struct config *config, const struct operands *operands, struct session *session,
                        cJSON **result, struct error *error)
{
    /* Only --overwrite allows replacing the files, not output.overwrite: that key is about volumes, and these
     * files could be a measured scan. */
    const struct scan_inputs *arrays = &operands->supplies.inputs;
    if (arrays->projections || arrays->flats || arrays->darks)
        return REFUSE(
            error,
            "a simulation makes its own projections, flat fields and dark fields, and takes none as arrays");
    if (session->options.wants_truth && !operands->outputs.supply)
        return REFUSE(error, "FDK_GROUND_TRUTH needs the callback allocate()");
    const struct simulation_outputs outputs = {session->options.overwrites, operands->outputs,
                                               session->options.wants_truth};
    struct simulation_report report;
    observer_stage(&session->observer, "simulating");
    const bool ok = simulate_scan(config, &outputs, &session->observer, &report, error);
    observer_stage(&session->observer, NULL);
    if (!ok)
        return false;
    const double seconds = session_seconds(session);
    observer_note(&session->observer, NOTE_STATUS,
                  "wrote %d projections of %d x %d, %d flats and %d darks (%s) in %s", report.view_count,
                  report.columns, report.rows, report.flat_count, report.dark_count,
                  text_bytes(report.bytes).text, text_duration(seconds).text);
    if (config->simulation.truth_path)
        observer_note(&session->observer, NOTE_STATUS, "wrote the ground truth, %s",
                      config->simulation.truth_path);
    cJSON *shape = json_with(cJSON_CreateObject(), "projections",
                             summary_projections_json(report.view_count, report.columns, report.rows));
    *result = json_with(shape, "seconds", json_with_number(cJSON_CreateObject(), "total", seconds));
    return true;
}
