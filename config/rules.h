/* What must hold between keys, once each has been read. */
#ifndef FDK_CONFIG_RULES_H
#define FDK_CONFIG_RULES_H

#include "config/values/value.h"

bool rules_check(struct reader *reader, enum config_purpose purpose);

#endif
