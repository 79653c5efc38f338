/* The check of a scan against its own volume: what it works on, and what it finds. */
#ifndef FDK_FIT_FIT_H
#define FDK_FIT_FIT_H

#include "fit/reproject.h"
#include "geometry/orbit.h"

/* Why a view must be left out. */
enum view_fault {
    VIEW_GOOD,
    VIEW_BLACK,   /* the beam was off */
    VIEW_BLANK,   /* it shows no sample */
    VIEW_GARBLED, /* it shows something else than the views beside it */
    VIEW_FROZEN,  /* it repeats an earlier view, although the sample should have turned */
    VIEW_FAULTS
};

/* Adjacent detector columns or rows that fail during the scan, after the config's crop and binning. */
struct failed_line {
    bool is_row;
    struct span lines, views;
};

enum { MOST_FAILED_LINES = 16 };

/* What the check found. Views are those of the scan as it was checked. All zeros is a check not made. */
struct fit {
    int view_count;
    struct residual residual; /* `plain` is the JSON's fit.residual */
    float *view_residuals;    /* for each view: its RMS residual over the RMS of all measured values */

    enum view_fault *faults; /* for each view */
    int fault_count;
    struct failed_line lines[MOST_FAILED_LINES];
    int line_count;

    struct span stall;  /* the views during which the stage stood, if it then went on from there; or empty */
    bool never_turned;  /* all views are the same, and cannot be those of a round sample */
    bool repeats_first; /* the last view is the first one again */
    int break_view;     /* from this view on, the scan shows something else; or 0 */
};

void fit_free(struct fit *fit);

/* False if no check was made, or if the scan allows no coarse volume. */
static inline bool fit_is_measured(const struct fit *fit)
{
    return fit->view_count > 0 && fit->residual.plain > 0;
}

/* The scan as it is described, with its coarse copy and reprojection, on which each part of the check works.
 */
struct fit_scan {
    struct fit_context context;
    const struct config *config; /* with the alignment resolved */
    const struct scan *scan;
    const struct calibration *calibration;
    bool reads_all_rows; /* also of a large scan */

    /* fit_open() fills the rest. The stack has every view, so its images are the scan's views. */
    struct coarse_stack stack;
    struct orbit orbit; /* as it is stated, for the scan's own pixels; all zeros if the poses form none */
    struct pose *poses; /* of the coarse detector */
    bool *is_left_out;  /* of the volume */
    float *reprojected; /* NULL if the poses are no orbit that can be reconstructed coarsely */
};

/* The memory that checking a scan holds, beside its calibration and the context's buffers. */
uint64_t fit_held_bytes(const struct scan *scan);

/* Loads the stack, reprojects it, and fills the residuals of `fit`. Close the one and free the other whether
 * or not this succeeds. */
bool fit_open(struct fit_scan *checked, struct fit *fit, struct error *error);

/* Reprojects again, after a change to the poses or to the views that are left out. */
bool fit_update(struct fit_scan *checked, struct fit *fit, struct error *error);

/* Counts the faults, and makes them the views that are left out, with fit_update() if that is a change. */
bool fit_leave_out_faults(struct fit_scan *checked, struct fit *fit, struct error *error);
void fit_close(struct fit_scan *checked);

#endif
