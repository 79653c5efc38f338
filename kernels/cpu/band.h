/* The CPU's layout of a band: the filtered rows of one view that a slab needs. It is stored column by column,
 * with a border of zeros on all sides, to which positions outside the band are clamped. */
#ifndef FDK_KERNELS_CPU_BAND_H
#define FDK_KERNELS_CPU_BAND_H

#include "kernels/parameters.h"

enum { BAND_BORDER = 2, CACHE_LINE_BYTES = 64, LINE_VALUES = CACHE_LINE_BYTES / sizeof(float) };

/* What a band holds for each pixel. A format's value is the number of floats that this takes. */
enum band_format {
    /* The pixel's value, for the z-vector kernel (z_vector.h). */
    BAND_SCALARS = 1,
    /* Its value, and the next column's value less this one. Two consecutive cells, 16 bytes, hold all that a
     * bilinear interpolation needs. */
    BAND_CELLS = 2,
    /* Its values in the four views of a layer, which lie a quarter turn apart (geometry/texel_layout.h). They
     * share one band. */
    BAND_TEXELS = 4,
};

enum { TEXEL_LANES = BAND_TEXELS };

/* The z-vector kernel loads, but never uses, up to this many floats after a band. */
enum { BAND_SLACK = 5 * LINE_VALUES };

/* One axis of a band. Positions count from an origin that is the same for every band and lies before all of
 * them. So the interpolation weights do not depend on the band, and conversion to int rounds down. */
struct band_axis {
    float middle;    /* the position of the detector's middle */
    float low, high; /* those of the border's first pixel, and of the first pixel after the band */
};

struct band_shape {
    enum band_format format;
    struct band_axis across, down;
    int pitch; /* from column to column, in pixels */
};

static inline struct band_axis band_axis_of(int size, int first_possible, struct span held)
{
    return (struct band_axis){0.5f * (float)(size - 1) - (float)(first_possible - BAND_BORDER),
                              (float)(held.first - first_possible),
                              (float)(span_end(held) - first_possible + BAND_BORDER)};
}

/* An odd number of cache lines, so that neighbouring columns fall into different sets of the cache. */
static inline int band_pitch(int rows, enum band_format format)
{
    const int line = LINE_VALUES / (int)format;
    return (divide_up(rows + 2 * BAND_BORDER, line) | 1) * line;
}

static inline uint64_t band_pixels(const struct parameters *parameters, int rows, enum band_format format)
{
    return (uint64_t)(parameters->row.kept_columns.count + 2 * BAND_BORDER) *
           (uint64_t)band_pitch(rows, format);
}

/* The views that share a band. */
static inline int band_views(enum band_format format)
{
    return format == BAND_TEXELS ? TEXEL_LANES : 1;
}

/* The floats from the start of a batch's buffer to the band of the view at `position`. In each column, the
 * first row after the border starts a cache line, so that no two tasks of the filter write to one line. */
static inline uint64_t band_offset(const struct parameters *parameters, int rows, enum band_format format,
                                   int position)
{
    return LINE_VALUES - BAND_BORDER * format +
           band_pixels(parameters, rows, format) * format * (uint64_t)(position / band_views(format));
}

static inline struct band_shape band_shape_of(const struct parameters *parameters, struct span rows,
                                              enum band_format format)
{
    const struct row_parameters *row = &parameters->row;
    return (struct band_shape){format, band_axis_of(row->columns, row->kept_columns.first, row->kept_columns),
                               band_axis_of(row->filtered_rows, 0, rows), band_pitch(rows.count, format)};
}

/* The index of the pixel at whole positions (u, v) is u * pitch + v - band_origin(). */
static inline int band_origin(const struct band_shape *shape)
{
    return (int)shape->across.low * shape->pitch + (int)shape->down.low;
}

#endif
