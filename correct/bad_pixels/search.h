/* The search for defective pixels in the projections themselves. It keeps each pixel's least and greatest
 * sample over a few views. stuck_pixels.c looks for dead and stuck pixels in those, and wires.c tells them
 * from dense parts of the sample, which are as dark. */
#ifndef FDK_CORRECT_BAD_PIXELS_SEARCH_H
#define FDK_CORRECT_BAD_PIXELS_SEARCH_H

#include "correct/image_pass.h"

#include <stdatomic.h>

/* A dead pixel never exceeds the first transmission, while the pixels right beside it always exceed the
 * second. A dense sample does not darken that abruptly. */
static const float DEAD_LEVEL = 0.003F, ALIVE_LEVEL = 0.05F;

/* Away from the axis, no part of the sample stays on one pixel. So there a pixel is defective if it never
 * has more than this share of its neighbours' signal. */
static const float WEAK_SHARE = 0.3F;

/* What the tasks of all rows have found about wires. */
struct wire_flags {
    atomic_bool has_used_axis, has_wire_pixels;
    atomic_bool has_undecided_pixels; /* left unmarked only because the axis may lie elsewhere */
    atomic_uint line_views;           /* a bit for each view with a moving, thin, opaque shadow */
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
    double axis_uncertainty_px; /* how far an alignment may still move it */
    float black_counts;
    bool has_flats;    /* flat images, which prove a pixel alive unless they show a defect */
    float *low, *high; /* each pixel's least and greatest sample; low > high if none was finite */
    struct pixel_marks *marks;
    const bool *is_bad_bin; /* by the flats and darks */
    struct wire_flags *wire_flags;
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

/* Whether a sample is below `factor` times the level of a dead pixel, or times a few counts. */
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

/* Whether a pixel is bright in every view. Places beyond the image count as alive. */
static inline bool is_alive(const struct search *search, int column, int row)
{
    return column < 0 || column >= search->columns || row < 0 || row >= search->rows ||
           pixel_range_at(search, column, row).low > ALIVE_LEVEL;
}

/* Whether a run of pixels that is dark in every view, from `first` up to `end`, may be a part of the
 * sample that is round about the axis. That is so if it lies within `reach_px` of the axis, or if its
 * mirror image is as dark. Up to `uncertainty_px` farther out it is undecided, which also counts. */
bool wires_is_symmetric_about_axis(const struct search *search, int row, int first, int end, double reach_px,
                                   double uncertainty_px);

/* Whether the run of black pixels round a black one may be the sample's. */
bool wires_may_explain(const struct search *search, int column, int row);

/* Once the bad pixels are marked: whether the sample casts thin, black shadows. */
bool wires_find_lines(const struct search *search, struct pool *pool, bool *has_lines, struct error *error);

/* Sets the flags of the dead, stuck and never finite pixels, of which there is one for each binned pixel.
 * Also sets the calibration's axis, depends_on_axis, has_undecided_pixels and keeps_black_lines. */
bool stuck_pixels_find(const struct calibration_context *context, const struct geometry_config *geometry,
                       struct calibration *calibration, bool *is_bad, struct error *error);

/* The memory of that search's tables, and of one image that it reads. */
uint64_t stuck_pixels_table_bytes(const struct scan *scan);
uint64_t stuck_pixels_image_bytes(const struct scan *scan);

#endif
