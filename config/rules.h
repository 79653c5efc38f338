/* What must hold between keys, once each has been read. */
#ifndef FDK_CONFIG_RULES_H
#define FDK_CONFIG_RULES_H

#include "config/values/value.h"

/* Before the keys are read: refuses those that describe files which the caller's arrays replace. Where such a
 * key is null, as in the saved config of a run on arrays, it is removed. */
bool rules_check_arrays(struct reader *reader, const struct config_request *request);

bool rules_check(struct reader *reader, const struct config_request *request);

#endif
