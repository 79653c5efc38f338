/* The commands of the program. Each is defined in the file of its name. */
#ifndef FDK_APP_COMMANDS_COMMANDS_H
#define FDK_APP_COMMANDS_COMMANDS_H

#include "app/console.h"
#include "config/config.h"
#include "engine/resource_cache.h"
#include "run/cluster/cluster.h"

/* Every MPI rank must call this. The lease may be NULL. */
bool command_reconstruct(const struct config *config, struct cluster *cluster, struct resource_lease *lease,
                         struct console *console, struct error *error);
bool command_batch(struct cluster *cluster, struct console *console, struct error *error);
bool command_check(const struct config *config, struct console *console, struct error *error);
bool command_align(const struct config *config, struct console *console, struct error *error);
bool command_simulate(const struct config *config, struct console *console, struct error *error);
bool command_validate(const struct config *config, struct console *console, struct error *error);
bool command_info(const char *path, struct console *console, struct error *error);
bool command_compare(const struct options *options, struct console *console, struct error *error);
bool command_init(const char *path, struct console *console, struct error *error);
bool command_devices(struct console *console, struct error *error);

#endif
