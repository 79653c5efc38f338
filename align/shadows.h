/* Finds the shadows that lie on the panel's rim in every view: black borders, a collimator's blades, an image
 * intensifier's round field. They are far steeper than any sample, and symmetric about the wrong place. */
#ifndef FDK_ALIGN_SHADOWS_H
#define FDK_ALIGN_SHADOWS_H

#include "align/stack.h"

/* Fills `stack->is_shadowed` from the stack's values, and from the pixels that are known to be bad. */
bool shadows_mark(const struct align_request *request, struct stack *stack, struct error *error);

/* Also leaves out the edges of opaque parts that stay in their place, such as a pin on the axis. The
 * logarithm turns such an edge into a jump from one pixel to the next, which would draw the axis to the
 * nearest half pixel. Returns whether there are any. */
bool shadows_mark_opaque_edges(struct stack *stack);

#endif
