/* Decides whether a scan has drifted, in stages of rising cost. A faultless scan ends at the first, which
 * only matches the check's reprojection. The second tries a few rounds on the check's stack. Only the third
 * reads the scan again. */
#include "fit/drift.h"

#include "fit/shift_search.h"
#include "scan/poses.h"

#include <stdlib.h>

enum {
    LEAST_VIEWS = 16,
    LEAST_COLUMNS = 20,
    TRIAL_ROUNDS = 3,
    FINE_ROUNDS = 10,

    /* The finest stack. */
    USUAL_COLUMNS = 48,
    MOST_COLUMNS = 128,
    LEAST_ROWS = 8,
    MOST_ROWS = 64,
    MOST_STACK_PIXELS = 1 << 22,
};

/* A band shows shifts if their RMS exceeds both of these, in the scan's pixels and in coarse ones, and this
 * multiple of their uncertainty. */
struct threshold {
    double scan_px, coarse_px, sigmas;
};

/* Nothing but jitter makes the strips agree in the fast band. */
static const struct threshold JITTER = {0.1, 0.01, 4};

/* Slower shifts may stand in for the volume's errors or for another fault, so they must also improve the fit.
 * Those that are only large, or only clear, must first do so in a trial. */
static const struct threshold LARGE = {0.12, 0.035, 1.6}, CLEAR = {0.05, 0.015, 4},
                              LARGE_AND_CLEAR = {0.5, 0.15, 3};

/* The share of the squared residual that may be left: after the trial's few rounds, and in the end. */
static const double MOST_SHARE_AFTER_TRIAL = 0.9, MOST_SHARE_LEFT = 0.85;

/* With "auto", smaller shifts are left alone. In the scan's pixels. */
static const double LEAST_RMS_PX = 0.2;

static bool exceeds(struct band_evidence evidence, int bin, struct threshold threshold)
{
    return evidence.shift_px > fmax(fmax(threshold.scan_px, threshold.coarse_px * bin),
                                    threshold.sigmas * evidence.uncertainty_px);
}

/* In rising order. */
enum suspicion { SUSPICION_NONE, SUSPICION_WEAK, SUSPICION_DRIFT, SUSPICION_JITTER };

static enum suspicion suspicion_of(struct band_evidence evidence, enum band band, int bin)
{
    if (band == BAND_FAST && exceeds(evidence, bin, JITTER))
        return SUSPICION_JITTER;
    if (exceeds(evidence, bin, LARGE_AND_CLEAR))
        return SUSPICION_DRIFT;
    return exceeds(evidence, bin, LARGE) || exceeds(evidence, bin, CLEAR) ? SUSPICION_WEAK : SUSPICION_NONE;
}

static bool examine(const struct fit_scan *checked, enum suspicion *suspicion, struct error *error)
{
    const struct coarse_stack *stack = &checked->stack;
    struct match match;
    bool ok = match_views(&checked->context, stack, checked->reprojected, residual_rows(stack),
                          checked->poses, &match, error);
    *suspicion = SUSPICION_NONE;
    for (int side = 0; ok && side < 2; side++) {
        struct band_evidence evidence[BANDS];
        ok = shift_bands_split(&match, side, stack->spec.bin[side], evidence, NULL, error);
        for (enum band band = 0; ok && band < BANDS; band++) {
            const enum suspicion own = suspicion_of(evidence[band], band, stack->spec.bin[side]);
            *suspicion = own > *suspicion ? own : *suspicion;
        }
    }
    match_free(&match);
    return ok;
}

static bool is_large(const struct shift_search *search)
{
    return fmax(shift_search_rms(search, 0), shift_search_rms(search, 1)) > LEAST_RMS_PX;
}

static bool improves_fit(struct shift_search *search, const struct coarse_stack *stack, double most_share,
                         bool *is_better, struct error *error)
{
    double share = 1;
    const bool ok = !is_large(search) || shift_search_share_left(search, stack, &share, error);
    *is_better = ok && share < most_share;
    return ok;
}

/* Shifts that make the poses no orbit are no shifts of this scan, so a search that is refused finds nothing.
 */
static bool is_only_refusal(const struct error *error)
{
    return error->kind == ERROR_REFUSED;
}

static bool try_shifts(const struct fit_scan *checked, const struct pose *poses, bool *is_better,
                       struct error *error)
{
    struct shift_search search;
    *is_better = false;
    const bool ok = shift_search_start(&checked->context, poses, checked->stack.view_count, &search, error) &&
                    shift_search_refine(&search, &checked->stack, TRIAL_ROUNDS, error) &&
                    improves_fit(&search, &checked->stack, MOST_SHARE_AFTER_TRIAL, is_better, error);
    shift_search_free(&search);
    return ok || is_only_refusal(error);
}

/* Binning by two costs little accuracy. With more columns than views, a view's reprojection would show mostly
 * its own streaks, wherever it is put. */
static struct coarse_spec finest_spec(const struct scan *scan)
{
    const struct image_transform *transform = &scan->transform;
    const int most_pixels = MOST_STACK_PIXELS / scan->view_count;
    int columns = int_clamp(transform->columns / 2, USUAL_COLUMNS, MOST_COLUMNS);
    columns = int_min(columns, int_min(scan->view_count * 2 / 3, (int)sqrt(2.0 * most_pixels)));
    columns = int_max(columns, 2 * LEAST_COLUMNS);
    struct coarse_spec spec = coarse_spec_of(scan, columns, (struct span){0, transform->rows},
                                             int_clamp(most_pixels / columns, LEAST_ROWS, MOST_ROWS));
    spec.rows_read = spec.bin[1];
    return spec;
}

/* A smaller stack would give other shifts, and the result must not depend on the memory. */
static bool load_finest(const struct fit_scan *checked, struct coarse_stack *stack, struct error *error)
{
    const struct coarse_spec spec = finest_spec(checked->scan);
    struct fit_context context = checked->context;
    const uint64_t bytes =
        2 * sizeof(float) * size_times3(spec.size[0], spec.size[1], checked->scan->view_count);
    if (bytes > context.memory_bytes)
        return REFUSE(
            error,
            "the sample seems to have moved during the scan, and measuring that takes %d MiB more memory; "
            "raise compute.host_memory_mb, or set corrections.drift to false",
            (int)((bytes - context.memory_bytes) / MIB + 1));
    context.memory_bytes -= bytes / 2;
    return coarse_load(&context, checked->scan, checked->calibration, spec, stack, error);
}

static bool measure(const struct fit_scan *checked, const struct pose *poses, bool is_asked_for,
                    bool has_jitter, struct drift *drift, struct error *error)
{
    struct coarse_stack stack = {0};
    if (!load_finest(checked, &stack, error)) {
        coarse_free(&stack);
        return false;
    }
    struct fit_context context = checked->context;
    context.memory_bytes -= 2 * sizeof(float) * coarse_pixels(&stack) * (size_t)stack.view_count;
    struct shift_search search;
    bool is_found = false, ok = shift_search_start(&context, poses, stack.view_count, &search, error) &&
                                shift_search_approach(&search, &stack, error) &&
                                shift_search_refine(&search, &stack, FINE_ROUNDS, error);
    if (ok)
        shift_search_finish(&search);
    if (ok && (is_asked_for || has_jitter))
        is_found = is_asked_for ? search.is_free[0] || search.is_free[1] : is_large(&search);
    else if (ok)
        ok = improves_fit(&search, &stack, MOST_SHARE_LEFT, &is_found, error);
    if (is_found) {
        *drift = (struct drift){search.shifts_px,
                                {shift_search_rms(&search, 0), shift_search_rms(&search, 1)},
                                to_degrees(search.tilt_rad)};
        search.shifts_px = NULL;
    }
    shift_search_free(&search);
    coarse_free(&stack);
    return ok || is_only_refusal(error);
}

bool drift_measure(const struct fit_scan *checked, bool is_asked_for, struct drift *drift,
                   struct error *error)
{
    enum suspicion suspicion = SUSPICION_NONE;
    *drift = (struct drift){0};
    if (!checked->reprojected || checked->stack.view_count < LEAST_VIEWS ||
        checked->stack.columns < LEAST_COLUMNS)
        return true;
    if (!is_asked_for && !examine(checked, &suspicion, error))
        return false;
    if (!is_asked_for && suspicion == SUSPICION_NONE)
        return true;
    struct pose *poses = NULL;
    bool is_borne_out = true;
    const bool ok =
        geometry_poses_of_scan(&checked->config->geometry, checked->scan, &poses, error) &&
        (suspicion != SUSPICION_WEAK || try_shifts(checked, poses, &is_borne_out, error)) &&
        (!is_borne_out || measure(checked, poses, is_asked_for, suspicion == SUSPICION_JITTER, drift, error));
    free(poses);
    return ok;
}
