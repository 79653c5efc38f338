/* What a few views show of each pixel. Private to stuck_pixels.c, which seeks the detector's faults in that,
 * and to wires.c, which tells dense parts of the sample from them. */
#ifndef FDK_CORRECT_STUCK_SEARCH_H
#define FDK_CORRECT_STUCK_SEARCH_H

#include "correct/axis_line.h"
#include "correct/calibration.h"

#include <stdatomic.h>

/* A dead pixel never gets above this transmission, though the pixels right beside it always get above the
 * second. A dense sample does not darken that abruptly. */
static const float DEAD_LEVEL = 0.003F, ALIVE_LEVEL = 0.05F;

/* Off the axis no part of the sample stays put, so there this share of the neighbours' light is proof. */
static const float WEAK_SHARE = 0.3F;

/* What the rows' tasks have found. */
struct evidence {
    atomic_bool has_asked_axis, has_spared_pixels;
    atomic_bool has_spared_in_doubt; /* only because the axis may lie elsewhere */
    atomic_uint line_views; /* a bit for each view in which a thin, opaque part of the sample has moved on */
};

/* One byte, since the search's tables set the least memory that a job needs. */
enum { MARKED_VIEWS = 7 };
struct pixel_marks {
    uint8_t dark_views
        : MARKED_VIEWS; /* a bit for each of the first views in which the pixel is nearly black */
    bool is_bad : 1;
};

struct search {
    const struct calibration *calibration;
    int bin; /* of the calibration's pixels, in those that are searched */
    int columns, rows, view_count;
    enum sample_type type;
    struct axis_line axis;
    double axis_doubt_px; /* how far an alignment may still move it */
    float black_counts;
    bool has_flats;    /* images, which show the pixels that they did not find bad to be alive */
    float *low, *high; /* each pixel's least and greatest sample; crossed where none was a number */
    struct pixel_marks *marks;
    const bool *is_bad_bin; /* by the flats and darks */
    struct evidence *evidence;
};

static inline size_t index_of(const struct search *search, int column, int row)
{
    return (size_t)row * (size_t)search->columns + (size_t)column;
}

static inline size_t bin_of(const struct search *search, int column, int row)
{
    return (size_t)(row / search->bin) * (size_t)search->calibration->row.columns +
           (size_t)(column / search->bin);
}

/* Within `factor` times a few counts, or the dead pixels' level. */
static inline bool is_nearly_black(const struct search *search, struct pixel_gain gain, float sample,
                                   float factor)
{
    const float signal = sample - gain.dark;
    return signal * gain.inverse_flat < factor * DEAD_LEVEL || signal < factor * search->black_counts;
}

/* The least and the greatest transmission of a pixel. */
struct pixel_range {
    float low, high;
    bool varies; /* by more than rounding */
};

static inline struct pixel_range pixel_range_at(const struct search *search, int column, int row)
{
    const struct pixel_gain gain = calibration_gain(search->calibration, bin_of(search, column, row));
    const size_t i = index_of(search, column, row);
    const float rounding = search->type == SAMPLE_FLOAT32 ? 1e-4F * search->high[i] : 2;
    return (struct pixel_range){(search->low[i] - gain.dark) * gain.inverse_flat,
                                (search->high[i] - gain.dark) * gain.inverse_flat,
                                search->high[i] - search->low[i] > rounding};
}

static inline bool is_black(const struct search *search, int column, int row)
{
    return pixel_range_at(search, column, row).high < DEAD_LEVEL;
}

/* What lies beyond the image does not object. */
static inline bool is_alive(const struct search *search, int column, int row)
{
    return column < 0 || column >= search->columns || row < 0 || row >= search->rows ||
           pixel_range_at(search, column, row).low > ALIVE_LEVEL;
}

/* Whether the run of pixels from `first` up to `end`, which is dark in every view, is round about the axis:
 * it lies within `reach_px` of it, or `doubt_px` more for now, or is as dark on its other side. */
bool wires_axis_may_explain(const struct search *search, int row, int first, int end, double reach_px,
                            double doubt_px);

/* Whether the run of black pixels round a black one may be the sample's. */
bool wires_may_explain(const struct search *search, int column, int row);

/* Once the bad pixels are marked: whether the sample casts thin, black shadows. */
bool wires_find_lines(const struct search *search, struct pool *pool, bool *has_lines, struct error *error);

#endif
