#include "fit/drift.h"

#include "correct/image_pass.h"
#include "scan/poses.h"

#include <stdlib.h>

enum {
    LEAST_VIEWS = 16,
    LEAST_COLUMNS = 20,

    /* The stack on which the shifts are measured. */
    MOST_COLUMNS = 192,
    LEAST_ROWS = 12,
    MOST_ROWS = 128,
    MOST_STACK_PIXELS = 1 << 23,
};

/* A search is made for a jitter of this many pixels, on which the halves of the images agree by so many
 * standard errors. */
static const double SUSPECT_JITTER_PX = 0.25, SUSPECT_SIGMAS = 5;

/* Of one image against the mean of its neighbours: the shift of its left half and of its right, in the scan's
 * pixels. */
static void fit_halves(const struct coarse_stack *stack, int image, int side, double shifts_px[2])
{
    const float *here = coarse_image(stack, image), *before = coarse_image(stack, image - 1),
                *after = coarse_image(stack, image + 1);
    const int next = side ? stack->columns : 1;
    for (int half = 0; half < 2; half++) {
        double count = 0, x = 0, y = 0, xx = 0, xy = 0;
        for (int row = side; row < stack->rows - side; row++)
            for (int column = 1 + half * stack->columns / 2; column < (half + 1) * stack->columns / 2 - 1;
                 column++) {
                const int i = row * stack->columns + column;
                const double slope =
                                 (before[i + next] - before[i - next] + after[i + next] - after[i - next]) /
                                 4,
                             change = here[i] - (before[i] + after[i]) / 2;
                count++, x += slope, y += change, xx += slope * slope, xy += slope * change;
            }
        const double variance = count * xx - x * x;
        shifts_px[half] = variance > 0 ? (x * y - count * xy) / variance * stack->spec.bin[side] : 0;
    }
}

/* On a large detector, a jitter of a pixel is far too small a share of a bin to stand out from the volume's
 * errors. But there the steps are short, so each image can be compared with its neighbours instead. */
static bool shows_jitter(const struct coarse_stack *stack)
{
    enum { PROBES = 96 };
    const int probes = int_min(PROBES, stack->view_count - 2);
    for (int side = 0; side < 2 && stack->spec.bin[0] > 4; side++) {
        double products = 0, squares[2] = {0};
        for (int i = 0; i < probes; i++) {
            double shifts_px[2];
            fit_halves(stack, 1 + part_of(stack->view_count - 2, probes, i).first, side, shifts_px);
            products += shifts_px[0] * shifts_px[1];
            for (int half = 0; half < 2; half++)
                squares[half] += shifts_px[half] * shifts_px[half];
        }
        /* The neighbours' own jitter adds half to the variance. */
        if (products > 1.5 * probes * pow(SUSPECT_JITTER_PX, 2) &&
            products > SUSPECT_SIGMAS * sqrt(squares[0] * squares[1] / probes))
            return true;
    }
    return false;
}

/* Every row is read, since a shift down must change each bin as its gradient says. */
static struct coarse_spec finest_spec(const struct scan *scan)
{
    const int most_pixels = MOST_STACK_PIXELS / scan->view_count;
    const int columns = int_clamp((int)sqrt(1.5 * most_pixels), 2 * LEAST_COLUMNS, MOST_COLUMNS);
    struct coarse_spec spec = coarse_spec_of(scan, columns, (struct span){0, scan->transform.rows},
                                             int_clamp(most_pixels / columns, LEAST_ROWS, MOST_ROWS));
    spec.rows_read = spec.bin[1];
    return spec;
}

/* A smaller stack would give other shifts, and the result must not depend on the memory. So too little of it
 * is refused. */
static bool measure(const struct fit_scan *checked, const struct pose *poses, struct drift_request request,
                    struct drift *drift, struct error *error)
{
    const struct coarse_spec spec = finest_spec(checked->scan);
    const int count = checked->scan->view_count;
    const uint64_t bytes =
        sizeof(float) * size_times3(spec.size[0], spec.size[1], count) + shift_search_bytes(&spec, count);
    struct fit_context context = checked->context;
    if (bytes > context.memory_bytes)
        return REFUSE(
            error,
            "the sample seems to have moved during the scan, and measuring that takes %d MiB more memory; "
            "raise compute.host_memory_mb, or set corrections.drift to false",
            (int)((bytes - context.memory_bytes) / MIB + 1));
    context.memory_bytes -= bytes;
    struct coarse_stack stack = {0};
    /* If the search is refused, it has tilted the poses out of any orbit, and so has found nothing. */
    const bool ok =
        coarse_load(&context, checked->scan, checked->calibration, spec, &stack, error) &&
        (shift_search(&context, &stack, poses, request, drift, error) || error->kind == ERROR_REFUSED);
    coarse_free(&stack);
    return ok;
}

bool drift_measure(const struct fit_scan *checked, struct drift_request request, struct drift *drift,
                   struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    *drift = (struct drift){0};
    if (!checked->reprojected || stack->view_count < LEAST_VIEWS || stack->columns < LEAST_COLUMNS)
        return true;
    /* On other orbits the coarse volume leaves too much unexplained for a suspicion to mean anything. */
    if (!request.is_asked_for && !orbit_is_level_circle(&checked->orbit))
        return true;
    float edge_on_contrast = INFINITY;
    /* No coarse volume explains the edge-on views of a plate that reaches out of it, and they pass for
     * jitter. */
    if (!request.is_asked_for && (stack->is_truncated[0] || stack->is_truncated[1]) &&
        !coarse_edge_on_contrast(stack, &edge_on_contrast, error))
        return false;
    for (int image = 0; isfinite(edge_on_contrast) && image < stack->view_count; image++)
        if (coarse_contrast(stack, image) > edge_on_contrast)
            return true;
    struct pose *poses = NULL;
    bool is_suspect = request.is_asked_for || shows_jitter(stack);
    const bool ok = geometry_poses_of_scan(&checked->config->geometry, checked->scan, &poses, error) &&
                    (is_suspect || shifts_suspect(&checked->context, stack, poses, &is_suspect, error) ||
                     error->kind == ERROR_REFUSED) &&
                    (!is_suspect || measure(checked, poses, request, drift, error));
    free(poses);
    return ok;
}
