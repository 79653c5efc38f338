#include "methods/methods.h"

#include "engine/engine.h"

#define ADDRESS(name, symbol) &(symbol),

const struct method *method_at(int index)
{
    static const struct method *const methods[] = {METHODS(ADDRESS)};
    return methods[index];
}
