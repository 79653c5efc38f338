#include "methods/methods.h"

#include "engine/engine.h"

#define DECLARATION(name, symbol) extern const struct method symbol;
#define ADDRESS(name, symbol) &(symbol),

METHODS(DECLARATION)

const struct method *method_at(int index)
{
    static const struct method *const methods[] = {METHODS(ADDRESS)};
    return methods[index];
}
