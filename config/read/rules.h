/* The rules between keys: which are required, and which contradict each other. */
#ifndef FDK_CONFIG_READ_RULES_H
#define FDK_CONFIG_READ_RULES_H

#include "config/read/reader.h"

/* Before the keys are read: refuses those that describe files which the caller's arrays replace. Where such a
 * key is null, as in the saved config of a run on arrays, it is removed. */
bool rules_check_arrays(struct reader *reader, const struct config_request *request);

/* After the keys are read. A refusal names the key in reader->place. */
bool rules_check(struct reader *reader, const struct config_request *request);

#endif
