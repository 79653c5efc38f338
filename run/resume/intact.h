/* Whether a finished result still has all its slices. A scratch disk's purge or a broken copy may have taken
 * some, and left the saved config. */
#ifndef FDK_RUN_RESUME_INTACT_H
#define FDK_RUN_RESUME_INTACT_H

#include "config/json_value.h"
#include "core/error.h"

/* Goes by the files' names, headers and lengths, and reads no voxels. */
bool result_check_intact(const char *output_path, const cJSON *saved_config, bool *is_intact,
                         struct error *error);

#endif
