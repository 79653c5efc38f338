#include "methods/methods.h"

/* One row for each method: the `struct method` that its file defines. */
#define METHODS(ROW) ROW(METHOD_FDK)

#define DECLARATION(name) extern const struct method name;
#define ADDRESS(name) &(name),

METHODS(DECLARATION)

const struct method *method_at(int index)
{
    static const struct method *const methods[] = {METHODS(ADDRESS) NULL};
    return methods[int_clamp(index, 0, COUNT_OF(methods) - 1)];
}
