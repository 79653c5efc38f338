#include "correct/rings.h"

#include "correct/fields.h"
#include "correct/pattern.h"
#include "kernels/pixel.h"
#include "os/memory.h"

/* More would lower the mean's noise too little to be worth reading. Each half's sum of 16-bit counts is
 * exact. */
enum { MOST_AVERAGED_VIEWS = 384 };

/* With fewer, the sample is not blurred enough to be told from the pattern. */
enum { LEAST_AVERAGED_VIEWS = 16 };

/* Even and odd views are averaged apart: what the two means do not share is noise. */
struct averaging {
    struct calibration *calibration;
    int view_count; /* even */
    float *halves[2], *spare;
};

static void add_row(void *context, int image, int row, const float *values)
{
    const struct averaging *work = context;
    const int columns = work->calibration->row.columns;
    float *sums = work->halves[image % 2] + (size_t)row * (size_t)columns;
    for (int i = 0; i < columns; i++)
        sums[i] += values[i];
    for (int i = 0; image >= work->view_count - 2 && i < columns; i++)
        sums[i] /= 0.5F * (float)work->view_count;
}

/* Bad pixels are filled whatever the config says, since they would spoil the pattern round them. */
static float attenuation_in(const struct calibration *calibration, const float *image, int column, int row)
{
    struct row_parameters parameters = calibration->row;
    parameters.type = SAMPLE_FLOAT32;
    parameters.repair.fills_bad_pixels = true;
    enum pixel_status status;
    return attenuation_at(&parameters, &(struct raw_band){image, calibration->gains, 0}, 0, column, row,
                          &status);
}

static bool convert_even_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct averaging *work = context;
    const int columns = work->calibration->row.columns;
    for (int column = 0; column < columns; column++)
        work->spare[(size_t)row * columns + column] =
            attenuation_in(work->calibration, work->halves[0], column, row);
    return true;
}

/* Leaves the mean in `spare`, and its noise in the first half's place. */
static bool convert_odd_row(void *context, int row, int thread, struct error *error)
{
    (void)thread, (void)error;
    const struct averaging *work = context;
    const int columns = work->calibration->row.columns;
    for (int column = 0; column < columns; column++) {
        const size_t i = (size_t)row * columns + column;
        const float even = work->spare[i],
                    odd = attenuation_in(work->calibration, work->halves[1], column, row);
        work->spare[i] = 0.5F * (even + odd);
        work->halves[0][i] = 0.5F * (even - odd);
    }
    return true;
}

static double correct_gains(const float *pattern, size_t pixels, struct calibration *calibration)
{
    double squares = 0;
    for (size_t i = 0; i < pixels; i++) {
        if (calibration->row.takes_logarithm)
            calibration->gains[i].inverse_flat *= expf(pattern[i]);
        else
            calibration->gains[i].dark += pattern[i];
        squares += (double)pattern[i] * pattern[i];
    }
    return sqrt(squares / (double)pixels);
}

bool rings_remove(const struct workbench *bench, const struct geometry_config *geometry, int width_px,
                  struct calibration *calibration, struct error *error)
{
    const struct scan *scan = bench->scan;
    const int columns = scan->window.columns, rows = scan->window.rows;
    if (scan->view_count < LEAST_AVERAGED_VIEWS || columns < PATTERN_LEAST_PX) {
        observer_note(bench->observer, NOTE_WARNING,
                      "corrections.rings is left out, since it needs %d views and %d columns",
                      LEAST_AVERAGED_VIEWS, PATTERN_LEAST_PX);
        return true;
    }
    if (!axis_line_find(geometry, scan, &calibration->axis, error))
        return false;
    calibration->awaits_axis |= axis_line_is_awaited(geometry);
    const size_t pixels = scan_pixels(scan);
    struct pages pages = pages_allocate(RING_PIXEL_BYTES * pixels);
    if (!pages.memory)
        return OUT_OF_MEMORY(error, "the mean of the views");
    float *images = (float *)pages.memory;
    struct averaging work = {calibration,
                             int_min(scan->view_count / 2 * 2, MOST_AVERAGED_VIEWS),
                             {images, images + pixels},
                             images + 2 * pixels};
    const struct image_pass pass = {&scan->projections, work.view_count, NULL, add_row, &work};
    const struct pattern_search search = {columns,    rows,           width_px,      calibration->axis,
                                          work.spare, work.halves[0], work.halves[1]};
    const bool ok = image_pass_run(bench, &pass, error) &&
                    pool_run(bench->pool, convert_even_row, &work, rows, error) &&
                    pool_run(bench->pool, convert_odd_row, &work, rows, error) &&
                    pattern_find(&search, bench->pool, error) && fields_spread_gain(calibration, error);
    if (ok) {
        calibration->findings.ring_strength = correct_gains(search.pattern, pixels, calibration);
        observer_note(bench->observer, NOTE_NOTICE, "took out rings from gains that were off by %.2g%% RMS",
                      100 * calibration->findings.ring_strength);
    }
    pages_free(&pages);
    return ok;
}
