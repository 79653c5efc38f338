/* Judges how the images are laid out. A sample that turns about an upright axis moves its shadows along the
 * rows, so images that are turned, or that are sinograms, leave most of their changes unexplained. Each other
 * layout gets a stack of its own, and the misfit of its best axis and direction. */
#include "fit/explain.h"

#include "correct/attenuation.h"
#include "fit/search.h"
#include "scan/poses.h"

#include <stdlib.h>

/* The screen: other layouts are tried only if this much of the changes is unexplained, and is not noise. */
static const double POOR_LASTING = 0.15;

/* Another layout compares other slopes, so it must win by more than a variant of the geometry. */
static const double MARGIN = 0.4;

/* A layout is adopted only if it leaves less than this, and not merely because all others are worse. */
static const double CERTAIN_SCORE = 0.15;

enum { TURNED_ROWS = 16, SINOGRAM_ROWS = 12 };

/* Another layout of the images. All zeros where it is impossible. */
struct layout {
    struct coarse_stack stack;
    struct pose *poses; /* of each of its views, before coarse_pose() */
    int view_count;
};

static bool allocate(struct coarse_stack *stack, struct error *error)
{
    stack->columns = stack->spec.size[0];
    stack->rows = stack->spec.size[1];
    stack->views = calloc((size_t)stack->view_count, sizeof *stack->views);
    stack->values = calloc(coarse_pixels(stack) * (size_t)stack->view_count, sizeof *stack->values);
    return (stack->views && stack->values) || OUT_OF_MEMORY(error, "the coarse projections");
}

static void layout_free(struct layout *layout)
{
    coarse_free(&layout->stack);
    free(layout->poses);
}

static bool load_stated(const struct fit_scan *checked, struct layout *layout, struct error *error)
{
    layout->view_count = checked->scan->view_count;
    return misfit_stack(&checked->stack, checked->poses, checked->is_left_out, &layout->stack, error) &&
           geometry_poses_of_scan(&checked->config->geometry, checked->scan, &layout->poses, error);
}

/* The middle rows of the images, after a quarter turn counter-clockwise. */
static bool load_turned(const struct fit_scan *checked, struct layout *layout, struct error *error)
{
    if (checked->stack.rows < MISFIT_LEAST_COLUMNS)
        return true;
    struct coarse_stack upright = {0}, *stack = &layout->stack;
    bool ok = misfit_stack(&checked->stack, checked->poses, checked->is_left_out, &upright, error);
    const int rows = upright.columns <= TURNED_ROWS ? upright.columns : TURNED_ROWS + upright.columns % 2;
    *stack = (struct coarse_stack){{{upright.rows, rows}, .bin = {upright.spec.bin[1], upright.spec.bin[0]}},
                                   .view_count = upright.view_count};
    ok = ok && allocate(stack, error) &&
         geometry_poses_of_scan(&checked->config->geometry, checked->scan, &layout->poses, error);
    const int last = (upright.columns + rows) / 2 - 1;
    float *value = stack->values;
    for (int image = 0; ok && image < stack->view_count; image++) {
        stack->views[image] = upright.views[image];
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < stack->columns; column++)
                *value++ = coarse_image(&upright, image)[column * upright.columns + last - row];
    }
    layout->view_count = checked->scan->view_count;
    coarse_free(&upright);
    return ok;
}

/* Copies the rows of one image that stand for the stack's views into one row of each of its images. */
static bool read_sinogram(const struct fit_scan *checked, int image, int row, struct coarse_stack *stack,
                          struct error *error)
{
    const struct scan *scan = checked->scan;
    const size_t columns = (size_t)stack->columns;
    const int band_rows = scan->decodes_whole_images ? scan->transform.rows : 1;
    float *band = malloc(columns * (size_t)band_rows * sizeof *band);
    bool ok = band || OUT_OF_MEMORY(error, "a projection");
    for (int i = 0; ok && i < stack->view_count; i++) {
        const int place = stack->views[i] % band_rows;
        if (i == 0 || band_rows == 1)
            ok = attenuation_read_rows(checked->calibration, scan, image,
                                       (struct span){stack->views[i] - place, band_rows}, band, error);
        for (size_t column = 0; ok && column < columns; column++)
            stack->values[coarse_pixels(stack) * (size_t)i + columns * (size_t)row + column] =
                band[columns * (size_t)place + column];
    }
    free(band);
    return ok;
}

/* A few images round the middle one become rows. Listed angles, and images of flat or dark fields, have
 * already been found to suit the stated order. */
static bool load_sinograms(const struct fit_scan *checked, struct layout *layout, struct error *error)
{
    const struct scan *scan = checked->scan;
    const struct image_transform *transform = &scan->transform;
    const int images = scan->view_count, across = divide_up(transform->columns, MISFIT_COLUMNS);
    layout->view_count = transform->rows;
    if (transform->rows < MISFIT_LEAST_VIEWS || transform->is_transposed || transform->bin > 1 ||
        transform->rows != transform->whole_rows || images != scan->projections.count || scan->flats.count ||
        scan->darks.count)
        return true;
    if (!geometry_poses(&checked->config->geometry, &layout->view_count, transform->whole_columns, images,
                        &layout->poses, error))
        return error->kind == ERROR_REFUSED;
    const int rows = int_min(images, SINOGRAM_ROWS), down = int_clamp(images / rows, 1, across),
              first = (images - 1 - (rows - 1) * down) / 2;
    struct coarse_stack whole = {
        {{transform->columns, rows}, .bin = {1, down}},
        .view_count = int_min(transform->rows, MISFIT_VIEWS),
        .shift_px = {transform->shift_px[0], first + ((rows - 1) * down - (images - 1)) / 2.0}};
    bool ok = allocate(&whole, error);
    for (int i = 0; ok && i < whole.view_count; i++)
        whole.views[i] = (int)((int64_t)i * transform->rows / whole.view_count);
    for (int row = 0; ok && row < rows; row++)
        ok = read_sinogram(checked, first + row * down, row, &whole, error);
    ok = ok && coarse_reduce(&whole, (int[2]){across, 1}, MISFIT_VIEWS, NULL, &layout->stack, error);
    coarse_free(&whole);
    return ok;
}

/* A side is truncated if its column holds over a tenth of what the densest one does. */
static void find_truncation(struct coarse_stack *stack)
{
    double edges[2] = {0}, most = 0;
    for (int column = 0; column < stack->columns; column++) {
        double sum = 0;
        for (int line = 0; line < stack->view_count * stack->rows; line++)
            sum += stack->values[line * stack->columns + column];
        edges[column > 0] = sum;
        most = fmax(most, sum);
    }
    for (int side = 0; side < 2; side++)
        stack->is_truncated[side] = edges[side] > 0.1 * most;
}

/* Finds the best axis and direction, and with `is_thorough` the best range too. */
static bool measure_layout(const struct fit_context *context, const struct layout *layout, bool is_thorough,
                           struct variant *best, double *score, struct error *error)
{
    struct search search;
    *best = (struct variant){.scale = 1};
    bool ok = search_open(context, &layout->stack, layout->poses, layout->view_count, &search, error) &&
              search_measure(&search, best, error) &&
              search_try_axis(&search, (struct variant){1, .shift_px = -search.axis_px}, best, error) &&
              search_axis(&search, best, error);
    ok = ok && (is_thorough ? search_angles(&search, true, best, error)
                            : search_try(&search, (struct variant){-best->scale, .shift_px = best->shift_px},
                                         best, error));
    *score = ok ? search_score(&search, best) : INFINITY;
    search_close(&search);
    return ok;
}

/* The data cannot tell up from down, so the user must choose between the two turns. */
static void explain_turned(const struct config *config, const struct variant *best,
                           struct explanation *explanation)
{
    const struct projections_config *stated = &config->projections;
    const bool is_clockwise = (best->scale < 0) != (stated->flip_columns != stated->flip_rows);
    explanation_begin(
        explanation, FINDING_WRONG_LAYOUT,
        "the images lie on their side: the sample turns about an axis that runs along their rows");
    explanation_add(explanation, "projections.rotate_deg", "%d",
                    (stated->rotate_deg + (is_clockwise ? 270 : 90)) % 360);
    explanation->advice = "or 180 degrees more if the sample then stands on its head";
}

static void explain_sinograms(const struct config *config, const struct variant *best,
                              struct explanation *explanation)
{
    (void)best;
    const bool is_stated = config->projections.order == IMAGES_ARE_SINOGRAMS;
    explanation_begin(explanation, FINDING_WRONG_LAYOUT, "%s",
                      is_stated ? "the images are whole projections, not sinograms"
                                : "the images are sinograms: each is one detector row, with a projection in "
                                  "each of its own rows");
    explanation_add(explanation, "projections.order", "%s", is_stated ? "views" : "sinograms");
    if (is_stated)
        explanation->advice = "which is the default";
}

static const struct {
    bool (*load)(const struct fit_scan *checked, struct layout *layout, struct error *error);
    void (*explain)(const struct config *config, const struct variant *best, struct explanation *explanation);
} LAYOUTS[] = {{load_turned, explain_turned}, {load_sinograms, explain_sinograms}};

/* Where the changes are mostly noise, the figures for what lasts and for the whole must speak for a layout.
 */
static bool is_clearly_better(const struct misfit *found, const struct misfit *stated)
{
    if (found->motion < POOR_LASTING)
        return found->whole < fmin(MARGIN * MARGIN * stated->whole, POOR_LASTING);
    return found->moving < 0.8 * stated->moving && found->lasting < MARGIN * stated->lasting &&
           found->lasting < MARGIN * found->motion;
}

bool explain_layout(const struct fit_scan *checked, struct explanation *explanation, struct error *error)
{
    *explanation = (struct explanation){0};
    struct misfit stated;
    struct variant winner = {0}, variant;
    double least = INFINITY, score = INFINITY;
    int chosen = -1;
    bool ok = misfit_of_check(checked, &stated, error);
    for (int i = 0; ok && stated.lasting > POOR_LASTING && i < COUNT_OF(LAYOUTS); i++) {
        struct layout layout = {0};
        ok = LAYOUTS[i].load(checked, &layout, error);
        if (ok && layout.stack.columns >= MISFIT_LEAST_COLUMNS) {
            find_truncation(&layout.stack);
            ok = measure_layout(&checked->context, &layout, false, &variant, &score, error);
            if (ok && score < least && is_clearly_better(&variant.misfit, &stated)) {
                least = score;
                winner = variant;
                chosen = i;
            }
        }
        layout_free(&layout);
    }
    if (!ok || chosen < 0)
        return ok;
    /* The stated layout may have lost only through a wrong axis or range, so it is heard with its best ones.
     */
    struct layout layout = {0};
    ok = load_stated(checked, &layout, error) &&
         measure_layout(&checked->context, &layout, true, &variant, &score, error);
    if (ok && (winner.misfit.motion < POOR_LASTING ? is_clearly_better(&winner.misfit, &variant.misfit)
                                                   : least < 0.7 * score)) {
        LAYOUTS[chosen].explain(checked->config, &winner, explanation);
        const bool is_certain =
            (winner.misfit.motion < POOR_LASTING ? winner.misfit.whole : least) < CERTAIN_SCORE;
        if (!is_certain && !explanation->advice)
            explanation->advice = "if that is what they are";
    }
    layout_free(&layout);
    return ok;
}
