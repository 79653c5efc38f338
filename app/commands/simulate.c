/* `fdkrecon simulate`: writes the projections, flats and darks of a phantom or a volume file. */
#include "run/simulate/simulate.h"
#include "api/summary.h"
#include "app/commands/commands.h"

bool command_simulate(const struct config *config, struct console *console, struct error *error)
{
    struct simulation_report report;
    observer_stage(&console->observer, "simulating");
    /* Only --overwrite allows replacing the files, not output.overwrite: that key is about volumes, and these
     * files could be a measured scan. */
    const bool ok = simulate_scan(config, console->options->overwrite, &console->observer, &report, error);
    observer_stage(&console->observer, NULL);
    if (!ok)
        return false;
    const double seconds = session_seconds(&console->session);
    console_tell(console, "wrote %d projections of %d x %d, %d flats and %d darks (%s) in %s",
                 report.view_count, report.columns, report.rows, report.flat_count, report.dark_count,
                 text_bytes(report.bytes).text, text_duration(seconds).text);
    if (config->simulation.truth_path)
        console_tell(console, "wrote the ground truth, %s", config->simulation.truth_path);
    cJSON *result = json_with(cJSON_CreateObject(), "projections",
                              summary_projections_json(report.view_count, report.columns, report.rows));
    result = json_with(result, "seconds", json_with_number(cJSON_CreateObject(), "total", seconds));
    return console_print_json(console, result, error);
}
