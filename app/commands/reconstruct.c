/* `fdkrecon CONFIG`: reconstructs one scan, through the library's public interface. */
#include "app/commands/commands.h"
#include "include/fdkrecon.h"

static void show_message(void *user, fdk_message_kind kind, const char *text)
{
    static const enum note_level levels[] = {[FDK_MESSAGE_DETAIL] = NOTE_DETAIL,
                                             [FDK_MESSAGE_NOTE] = NOTE_NOTICE,
                                             [FDK_MESSAGE_WARNING] = NOTE_WARNING,
                                             [FDK_MESSAGE_STATUS] = NOTE_STATUS};
    const struct console *console = user;
    observer_note(&console->observer, levels[kind], "%s", text);
}

static void show_progress(void *user, const char *stage, double fraction_done)
{
    struct console *console = user;
    if (stage != console->activity)
        observer_stage(&console->observer, stage);
    observer_progress(&console->observer, fraction_done);
}

static int should_cancel(void *user)
{
    (void)user;
    return console_stop_signal();
}

static fdk_job *create_job(struct console *console)
{
    const struct options *options = console->options;
    fdk_job *job = fdk_job_create();
    fdk_job_set_config_file(job, options->config_path);
    for (int i = 0; i < options->setting_count; i++)
        fdk_job_add_setting(job, options->settings[i]);
    fdk_job_set_options(job, FDK_MPI_RANKS | FDK_TUNE_MALLOC | (options->overwrite ? FDK_OVERWRITE : 0) |
                                 (options->resume ? FDK_RESUME : 0) | (options->watch ? FDK_WATCH : 0) |
                                 (options->verbose ? FDK_VERBOSE : 0));
    fdk_job_set_callbacks(job, &(fdk_callbacks){console, show_message, show_progress, should_cancel, NULL});
    return job;
}

bool command_reconstruct(struct console *console, struct error *error)
{
    fdk_job *job = create_job(console);
    const fdk_status status = fdk_reconstruct(NULL, job);
    const bool is_first_rank = fdk_job_rank(job) == 0;
    if (status != FDK_OK)
        error_set(error,
                  status == FDK_REFUSED     ? ERROR_REFUSED
                  : status == FDK_CANCELLED ? ERROR_STOPPED
                                            : ERROR_FAILED,
                  "%s", fdk_job_error(job));
    const bool ok =
        status == FDK_OK && (!is_first_rank || console_print_json_text(console, fdk_job_result(job), error));
    if (status != FDK_OK && is_first_rank && fdk_job_result(job))
        console_print_json_text(console, fdk_job_result(job), error);
    /* Destroying the job ends MPI, after which the launcher may kill this rank as soon as another exits. */
    const bool is_told = console_finish(console, ok, is_first_rank, error);
    fdk_job_destroy(job);
    return is_told;
}
