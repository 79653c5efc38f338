/* The interface of a correction. Each is one file that defines a `struct correction`, and one row in the
 * table of correct/corrections.c. It may work in either or both of two ways:
 *
 * - measure() runs once before the reconstruction. It reads a few projections and changes the calibration:
 *   the pixels' gains, the flux of each view, or a threshold. The back ends' fused kernel applies all that
 *   at no extra cost. All of today's corrections work so.
 * - apply() makes it a step, which changes the line integrals of every projection on the host, on their
 *   way to the device. That is slower, but needs no change to any kernel. */
#ifndef FDK_CORRECT_CORRECTION_H
#define FDK_CORRECT_CORRECTION_H

#include "correct/calibration.h"

struct survey;
struct air;

/* What measure() works with. */
struct calibration_context {
    const struct config *config;
    const struct scan *scan;
    struct pool *pool;
    uint64_t memory_bytes; /* for the images that are being read */
    const struct observer *observer;
    struct calibration *calibration; /* as the earlier rows of the table have left it */
    struct survey *survey;           /* statistics of a few whole projections; see correct/survey.h */
    struct air *air;                 /* where the projections show air; see correct/flux/air.h */
};

/* What measure() takes, so that a memory cap and --watch can plan for it. */
struct correction_needs {
    uint64_t table_bytes; /* held while it runs, beside the images that it reads */
    uint64_t image_bytes; /* to read one image */
    bool reads_all_views; /* otherwise it reads no view later than the survey's last */
};

/* The rows of one view that a step is applied to. Values are line integrals after cropping, binning,
 * flat-field correction, the repair of defective pixels and zingers, and the flux. Beam hardening is
 * corrected afterwards. The output for a pixel that needs repair is dropped, since the kernels repair that
 * pixel again from its neighbours. */
struct step_band {
    const struct corrections_config *settings;
    int view, columns, image_rows;
    struct span input_rows; /* the output's rows and the halo, as far as the image reaches */
    struct span output_rows;
    const float *input;
    float *output; /* does not overlap the input */
};

static inline const float *step_input_row(const struct step_band *band, int row)
{
    return band->input + (size_t)(row - band->input_rows.first) * (size_t)band->columns;
}

static inline float *step_output_row(const struct step_band *band, int row)
{
    return band->output + (size_t)(row - band->output_rows.first) * (size_t)band->columns;
}

/* The halo of a step that needs all rows, such as a two-dimensional Fourier filter. */
enum { HALO_WHOLE_IMAGE = 1 << 24 };

/* Any hook may be NULL. */
struct correction {
    /* Whether the config asks for it. NULL for always. */
    bool (*is_on)(const struct config *config);
    struct correction_needs (*needs)(const struct config *config, const struct scan *scan);
    /* Its result must not depend on the threads or the memory. */
    bool (*measure)(const struct calibration_context *context, struct error *error);

    /* How many rows above and below an output row apply() reads. NULL for none. */
    int (*halo_rows)(const struct corrections_config *settings);
    /* Fills all output rows. Many threads call it at once, and a row may be asked for again in another band.
     * So that every split into slabs gives the same bits, a row's values must not depend on where its band
     * starts or ends. */
    bool (*apply)(const struct step_band *band, struct error *error);
};

#endif
