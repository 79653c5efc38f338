/* The CPU's layout of a band: the filtered rows of one view that a slab needs. It is stored column by column,
 * with a border of zeros on all sides, to which positions outside the band are clamped. */
#ifndef FDK_KERNELS_CPU_BAND_H
#define FDK_KERNELS_CPU_BAND_H

#include "kernels/parameters.h"

enum { BAND_BORDER = 2, CACHE_LINE_BYTES = 64 };

/* Two consecutive cells, 16 bytes, hold all that a bilinear interpolation needs. */
struct band_cell {
    float value, rise; /* the next column's value less this one */
};

enum { LINE_CELLS = CACHE_LINE_BYTES / sizeof(struct band_cell) };

/* For the z-vector kernel (z_vector.h) the same memory holds scalars, the values without `rise`. They start
 * SCALAR_OFFSET floats later, so that the first row after the border still starts a cache line. */
enum { SCALAR_OFFSET = BAND_BORDER, LINE_VALUES = CACHE_LINE_BYTES / sizeof(float) };

/* The z-vector kernel loads, but never uses, up to this many cells before and after a band. */
enum { BAND_SLACK_BEFORE = LINE_CELLS - BAND_BORDER, BAND_SLACK_AFTER = 5 * LINE_CELLS };

/* One axis of a band. Positions count from an origin that is the same for every band and lies before all of
 * them. So the interpolation weights do not depend on the band, and conversion to int rounds down. */
struct band_axis {
    float middle;    /* the position of the detector's middle */
    float low, high; /* those of the border's first cell, and of the first cell after the band */
};

struct band_shape {
    struct band_axis across, down;
    int pitch; /* from column to column, in cells or in scalars */
};

static inline struct band_axis band_axis_of(int size, int first_possible, struct span held)
{
    return (struct band_axis){0.5f * (float)(size - 1) - (float)(first_possible - BAND_BORDER),
                              (float)(held.first - first_possible),
                              (float)(span_end(held) - first_possible + BAND_BORDER)};
}

/* An odd number of cache lines, so that neighbouring columns fall into different sets of the cache. */
static inline int band_pitch(int rows, bool is_scalar)
{
    const int line = is_scalar ? LINE_VALUES : LINE_CELLS;
    return (divide_up(rows + 2 * BAND_BORDER, line) | 1) * line;
}

static inline uint64_t band_cells(const struct parameters *parameters, int rows)
{
    return (uint64_t)(parameters->row.kept_columns.count + 2 * BAND_BORDER) *
           (uint64_t)band_pitch(rows, false);
}

static inline struct band_shape band_shape_of(const struct parameters *parameters, struct span rows,
                                              bool is_scalar)
{
    const struct row_parameters *row = &parameters->row;
    return (struct band_shape){band_axis_of(row->columns, row->kept_columns.first, row->kept_columns),
                               band_axis_of(row->filtered_rows, 0, rows), band_pitch(rows.count, is_scalar)};
}

/* The index of the cell at whole positions (u, v) is u * pitch + v - band_origin(). */
static inline int band_origin(const struct band_shape *shape)
{
    return (int)shape->across.low * shape->pitch + (int)shape->down.low;
}

#endif
