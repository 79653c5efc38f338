#include "app/job_config.h"

#include "run/watch/scanner_wait.h"

#include <malloc.h>

/* glibc raises its mmap threshold as large blocks are freed, and then keeps such blocks in per-thread heaps.
 * Every thread that ever decoded an image would hold one, beyond the memory limit. A fixed threshold turns
 * that off, at the cost of some page faults. */
static void give_freed_memory_back(void)
{
#ifdef M_MMAP_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
#endif
}

bool job_config_load(const char *path, enum config_purpose purpose, struct console *console,
                     struct config *config, struct error *error)
{
    const struct options *options = console->options;
    if (options->watch
            ? !scanner_wait_and_load(path, options->settings, options->setting_count, &console->observer,
                                     config, error)
            : !config_load(path, options->settings, options->setting_count, purpose, config, error))
        return false;
    config->output.overwrite |= options->overwrite;
    if (config->compute.host_memory_mb)
        give_freed_memory_back();
    return true;
}
