/* A coarser stack made from a finer one, for samples whose structure is broad and lost in noise. */
#ifndef FDK_ALIGN_HALVE_H
#define FDK_ALIGN_HALVE_H

#include "align/stack.h"

/* Leaves half the columns, and half the rows unless they are few, blurred as if they had been read so. It
 * takes 16 columns or more. */
bool stack_halve(struct stack *stack, struct pool *pool, struct error *error);

#endif
