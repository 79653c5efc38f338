/* Tries every axis across the panel, roughly, for places to start a fit from. */
#ifndef FDK_ALIGN_SEARCH_H
#define FDK_ALIGN_SEARCH_H

#include "align/mismatch.h"

enum { MOST_CANDIDATES = 3 };

struct candidates {
    struct axis axes[MOST_CANDIDATES]; /* the most promising first */
    double scores[MOST_CANDIDATES];
    int count;
};

/* With `finds_offset` or `finds_tilt` false, the scanner's value is kept. */
bool search_axes(const struct stack *stack, const struct scanner *scanner, bool finds_offset, bool finds_tilt,
                 int sense, struct pool *pool, struct candidates *candidates, struct error *error);

#endif
