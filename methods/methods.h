/* The table of reconstruction methods. */
#ifndef FDK_METHODS_METHODS_H
#define FDK_METHODS_METHODS_H

/* A row gives the value of method.name that chooses a method, and the `struct method` that its file defines.
 */
#define METHODS(ROW) ROW("fbp", METHOD_FDK)

#define METHOD_NAME(name, symbol) name,

struct method;

#define METHOD_DECLARATION(name, symbol) extern const struct method symbol;
METHODS(METHOD_DECLARATION)

/* By its row, counted from 0. */
const struct method *method_at(int index);

#endif
