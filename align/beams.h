/* One point of the detector through all views, turned into parallel beams. */
#ifndef FDK_ALIGN_BEAMS_H
#define FDK_ALIGN_BEAMS_H

#include "align/stack.h"

/* A sum of the stack's value and its derivatives by column and row, each with a factor. */
struct probe {
    double value, slope[2], curvature[2];
    double twist; /* by column and by row */
};

/* A trace holds a probe's reading for each slot, with room on both sides. It must start as zeros. */
static inline size_t trace_floats(const struct slots *slots)
{
    return 4 * (size_t)slots->count + 8;
}

void trace_probe(const struct stack *stack, double column, double row, const struct probe *probe,
                 float *trace);

enum { TAPS = 4 };

/* The weights of the slots from `first` on that make the first beam: its value, and its change from slot to
 * slot. Each further beam lies one slot later. */
struct beam_taps {
    int first;
    float value[TAPS], rate[TAPS];
};

/* See slots_position(). */
struct beam_taps beam_taps_at(const struct slots *slots, int half, double lag_rad);

/* One value, or one rate, for each of slots->beams. */
void trace_to_beams(const struct slots *slots, const float *trace, const struct beam_taps *taps, bool is_rate,
                    float *beams);

/* The sum of a[i] b[i], always added up in the same order. */
double beams_dot(const float *a, const float *b, int count);
double beams_sum(const float *a, int count);

#endif
