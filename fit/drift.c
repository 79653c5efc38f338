#include "fit/drift.h"

#include "fit/shift_search.h"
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
    struct pose *poses = NULL;
    bool is_suspect = request.is_asked_for;
    const bool ok = geometry_poses_of_scan(&checked->config->geometry, checked->scan, &poses, error) &&
                    (is_suspect || shifts_suspect(&checked->context, stack, poses, &is_suspect, error) ||
                     error->kind == ERROR_REFUSED) &&
                    (!is_suspect || measure(checked, poses, request, drift, error));
    free(poses);
    return ok;
}
