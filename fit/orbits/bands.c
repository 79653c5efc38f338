#include "fit/orbits/bands.h"

#include "correct/subset.h"

#include <stdlib.h>

enum { MOST_VIEWS = 720 };

/* Views are thinned to no fewer than this in a turn, and to no fewer than give each view that many chords. */
enum { LEAST_VIEWS_IN_TURN = 180, LEAST_CHORDS = 16 };

/* The rows that interpolation and a tilted axis need beyond the chords', in coarse columns. */
enum { MARGIN_BINS = 4 };

/* Of a long helix, the views in the middle are taken. */
static void choose_views(const struct bands_request *request, struct scan_subset *subset)
{
    const struct orbit *orbit = request->orbit;
    const double by_turn = 2 * M_PI / LEAST_VIEWS_IN_TURN,
                 by_fan = 2 * (orbit->narrow_fan_rad + orbit->wide_fan_rad) / LEAST_CHORDS;
    const double wanted_rad =
        orbit->kind == ORBIT_CIRCLE ? by_turn : fmin(by_turn, fmax(by_fan, 4 * M_PI / MOST_VIEWS));
    const int stride = int_max((int)(wanted_rad / orbit->step_rad + 1e-6), 1);
    const int skipped =
        orbit->kind == ORBIT_HELIX ? int_max(orbit->view_count - MOST_VIEWS * stride, 0) / 2 : 0;
    for (int view = skipped, met = 0; view < orbit->view_count - skipped; view++) {
        const int above = orbit->views[view].part - request->lower_part;
        if ((above == 0 || above == 1) && met++ % stride == 0)
            scan_subset_add(subset, request->scan, request->calibration, view);
    }
}

static bool load_stack(const struct bands_request *request, const struct scan_subset *subset, int end,
                       struct coarse_stack *stack, struct error *error)
{
    const struct image_transform *transform = &request->scan->transform;
    const struct span all = {0, transform->rows};
    const double sign = end ? -1 : 1;
    const struct span rows =
        request->orbit->kind == ORBIT_CIRCLE
            ? all
            : span_overlap(
                  all,
                  span_widened(consistency_rows(request->orbit, &request->poses[subset->views[0]], all.count,
                                                sign * request->least_mm, sign * request->most_mm),
                               MARGIN_BINS * divide_up(transform->columns, request->most_columns)));
    struct coarse_spec spec = coarse_spec_of(&subset->scan, request->most_columns, rows, request->most_rows);
    spec.rows_read = spec.bin[1];
    if (!coarse_load(request->context, &subset->scan, &subset->calibration, spec, stack, error))
        return false;
    for (int image = 0; image < stack->view_count; image++)
        stack->views[image] = subset->views[image];
    return true;
}

bool bands_load(const struct bands_request *request, struct bands *bands, struct error *error)
{
    const int count = request->orbit->kind == ORBIT_CIRCLE ? 1 : 2;
    struct scan_subset subset;
    *bands = (struct bands){.poses = calloc((size_t)request->scan->view_count, sizeof *bands->poses)};
    bool ok = scan_subset_create(request->scan, request->calibration, &subset, error) &&
              (bands->poses || OUT_OF_MEMORY(error, "the poses"));
    if (ok)
        choose_views(request, &subset);
    for (int image = 0; ok && image < subset.scan.view_count; image++)
        bands->poses[image] = request->poses[subset.views[image]];
    for (int end = 0; ok && end < count; end++)
        ok = load_stack(request, &subset, end, &bands->stacks[end], error);
    scan_subset_free(&subset);
    const struct coarse_stack *const stacks[2] = {&bands->stacks[0], &bands->stacks[count - 1]};
    return ok && consistency_create(stacks, bands->poses, request->orbit, &bands->consistency, error);
}

void bands_free(struct bands *bands)
{
    coarse_free(&bands->stacks[0]);
    coarse_free(&bands->stacks[1]);
    free(bands->poses);
    consistency_free(&bands->consistency);
}
