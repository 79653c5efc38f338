/* How the CPU keeps some filtered rows of one view: column by column, with a border of zeros on all sides in
 * which samples that miss the band land. */
#ifndef FDK_KERNELS_CPU_BAND_H
#define FDK_KERNELS_CPU_BAND_H

#include "kernels/parameters.h"

enum { BAND_BORDER = 2, CACHE_LINE_BYTES = 64 };

/* Two cells in a row of memory hold all that a bilinear sample needs. */
struct band_cell {
    float value, rise; /* to the next column */
};

enum { LINE_CELLS = CACHE_LINE_BYTES / sizeof(struct band_cell) };

/* For pillars (pillar.h), the same memory holds bare values instead. They start so many floats in, which
 * keeps the first row after the border where it is. */
enum { BARE_OFFSET = BAND_BORDER, LINE_VALUES = CACHE_LINE_BYTES / sizeof(float) };

/* Pillars load, but never use, up to so many cells before and after a band. */
enum { BAND_SLACK_BEFORE = LINE_CELLS - BAND_BORDER, BAND_SLACK_AFTER = 5 * LINE_CELLS };

/* One axis of the detector. Positions count from a place that is the same for every band, and before all of
 * them, so that fractions do not depend on the band and truncation rounds down. */
struct band_axis {
    float middle;    /* the position of the detector's middle */
    float low, high; /* those of the border's first cell, and of the first cell after the band */
};

struct band_shape {
    struct band_axis across, down;
    int pitch; /* in cells, or in bare values */
};

static inline struct band_axis band_axis_of(int size, int first_possible, struct span held)
{
    return (struct band_axis){0.5f * (float)(size - 1) - (float)(first_possible - BAND_BORDER),
                              (float)(held.first - first_possible),
                              (float)(span_end(held) - first_possible + BAND_BORDER)};
}

/* An odd number of cache lines, so that neighbouring columns fall into different sets of the cache. */
static inline int band_pitch(int rows, bool is_bare)
{
    const int line = is_bare ? LINE_VALUES : LINE_CELLS;
    return (divide_up(rows + 2 * BAND_BORDER, line) | 1) * line;
}

static inline uint64_t band_cells(const struct parameters *parameters, int rows)
{
    return (uint64_t)(parameters->row.kept_columns.count + 2 * BAND_BORDER) *
           (uint64_t)band_pitch(rows, false);
}

static inline struct band_shape band_shape_of(const struct parameters *parameters, struct span rows,
                                              bool is_bare)
{
    const struct row_parameters *row = &parameters->row;
    return (struct band_shape){band_axis_of(row->columns, row->kept_columns.first, row->kept_columns),
                               band_axis_of(row->filtered_rows, 0, rows), band_pitch(rows.count, is_bare)};
}

/* The index of the cell at whole positions (u, v) is u * pitch + v - band_origin(). */
static inline int band_origin(const struct band_shape *shape)
{
    return (int)shape->across.low * shape->pitch + (int)shape->down.low;
}

#endif
