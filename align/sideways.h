/* Tells whether the images look turned by a right angle. */
#ifndef FDK_ALIGN_SIDEWAYS_H
#define FDK_ALIGN_SIDEWAYS_H

#include "align/stack.h"

/* A sample moves along the rows, so the rows' means change far less from view to view than the columns'. True
 * if it is clearly the other way round. Noise alone can make it so. */
bool stack_looks_sideways(const struct stack *stack);

#endif
