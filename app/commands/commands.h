/* The commands of the program. Each is defined in the file of its name. The others are the
 * operations of api/operations.h. */
#ifndef FDK_APP_COMMANDS_COMMANDS_H
#define FDK_APP_COMMANDS_COMMANDS_H

#include "app/console.h"
#include "config/config.h"

/* Every MPI rank runs these two. They finish the console themselves, before they end MPI. */
bool command_reconstruct(struct console *console, struct error *error);
bool command_batch(struct console *console, struct error *error);

bool command_align_and_sweep(const struct config *config, struct console *console, struct error *error);
bool command_calibrate(const struct config *config, struct console *console, struct error *error);
bool command_info(const char *path, struct console *console, struct error *error);
bool command_compare(const struct options *options, struct console *console, struct error *error);
bool command_init(const char *path, struct console *console, struct error *error);
bool command_devices(struct console *console, struct error *error);

/* `--help`, from app/help.c. Prints on stdout. A NULL or unknown topic gives the usage. */
bool help_show(const char *topic, struct error *error);

#endif
