/* The table of reconstruction methods. */
#ifndef FDK_METHODS_METHODS_H
#define FDK_METHODS_METHODS_H

#include "engine/engine.h"

/* NULL past the last. The first is the default. */
const struct method *method_at(int index);

#endif
