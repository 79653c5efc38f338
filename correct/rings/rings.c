/* corrections.rings: removes ring artefacts. They come from pixels that respond differently from their
 * neighbours in every projection. The rotation blurs the sample, so the mean of the projections shows that
 * fixed pattern. It is then divided out of the gains. */
#include "correct/image_pass.h"
#include "correct/rings/pattern.h"
#include "kernels/pixel.h"
#include "os/memory.h"

#include <string.h>

/* The three images of struct averaging. */
enum { RING_PIXEL_BYTES = 3 * sizeof(float) };

/* More would lower the mean's noise too little to be worth reading. Each half's sum of 16-bit counts is
 * exact. */
enum { MOST_AVERAGED_VIEWS = 384 };

/* With fewer, the sample is not blurred enough to be told from the pattern. */
enum { LEAST_AVERAGED_VIEWS = 16 };

/* Even and odd views are averaged separately. The difference of the two means is a sample of their noise. */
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

/* The line integral of a pixel of a mean image. Defective pixels are interpolated whatever the config
 * says, since they would spoil the pattern round them. */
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

/* Stores the mean of both halves in `spare`, and half their difference, the noise, in halves[0]. */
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

static bool find_pattern(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    memset(search->pattern, 0, pattern_index(search, 0, search->rows) * sizeof *search->pattern);
    return pattern_take_columns(search, pool, error) && pattern_take_pixels(search, pool, error);
}

/* Takes the pattern out of the gains, and returns its RMS. */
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

static bool remove_rings(const struct calibration_context *context, struct error *error)
{
    struct calibration *calibration = context->calibration;
    const struct geometry_config *geometry = &context->config->geometry;
    const struct scan *scan = context->scan;
    const int columns = scan->transform.columns, rows = scan->transform.rows;
    if (scan->view_count < LEAST_AVERAGED_VIEWS || columns < PATTERN_LEAST_PX) {
        observer_note(context->observer, NOTE_WARNING,
                      "corrections.rings is left out, since it needs %d projections and %d columns",
                      LEAST_AVERAGED_VIEWS, PATTERN_LEAST_PX);
        return true;
    }
    if (!axis_line_find(geometry, scan, &calibration->axis, error))
        return false;
    calibration->depends_on_axis |= axis_line_may_move(geometry);
    const size_t pixels = scan_pixels(scan);
    struct pages pages = pages_allocate(RING_PIXEL_BYTES * pixels);
    if (!pages.memory)
        return OUT_OF_MEMORY(error, "the mean of the projections");
    float *images = (float *)pages.memory;
    struct averaging work = {calibration,
                             int_min(scan->view_count / 2 * 2, MOST_AVERAGED_VIEWS),
                             {images, images + pixels},
                             images + 2 * pixels};
    const struct image_pass pass = {&scan->projections, work.view_count, NULL, add_row, &work};
    const struct pattern_search search = {
        columns,           rows,       context->config->corrections.rings.width_px,
        calibration->axis, work.spare, work.halves[0],
        work.halves[1]};
    const bool ok = image_pass_run(context, &pass, error) &&
                    pool_run(context->pool, convert_even_row, &work, rows, error) &&
                    pool_run(context->pool, convert_odd_row, &work, rows, error) &&
                    find_pattern(&search, context->pool, error) &&
                    calibration_expand_gains(calibration, error);
    if (ok) {
        calibration->findings.ring_strength = correct_gains(search.pattern, pixels, calibration);
        observer_note(context->observer, NOTE_NOTICE,
                      "reduced ring artefacts by correcting gains that were off by %.2g%% RMS",
                      100 * calibration->findings.ring_strength);
    }
    pages_free(&pages);
    return ok;
}

static bool is_on(const struct config *config)
{
    return config->corrections.rings.mode == CORRECTION_ON;
}

static struct correction_needs needs(const struct config *config, const struct scan *scan)
{
    (void)config;
    return (struct correction_needs){scan_pixels(scan) * RING_PIXEL_BYTES,
                                     image_pass_bytes(scan, &scan->projections), .reads_all_views = true};
}

const struct correction rings_correction = {is_on, needs, .measure = remove_rings};
