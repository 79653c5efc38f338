/* Weights and ramp-filters rows on the CPU, and stores them for backprojection. */
#ifndef FDK_KERNELS_CPU_FILTER_H
#define FDK_KERNELS_CPU_FILTER_H

#include "kernels/cpu/band.h"
#include "kernels/cpu/weighting.h"
#include "kernels/slab.h"

/* Tables that all threads share, and scratch rows for each. */
struct row_filter;

uint64_t row_filter_bytes(const struct parameters *parameters, int threads);
/* NULL if memory is out. */
struct row_filter *row_filter_create(const struct parameters *parameters, enum instruction_set instructions,
                                     int threads);
void row_filter_destroy(struct row_filter *filter);

/* Up to BATCH_ROWS of a slab's filtered rows, in two views that are neighbours in the packed order. */
struct filter_task {
    const struct slab *slab;
    struct span rows;
    int first_view;
    const void *samples[2];
    float *bands[2];
    enum band_format format;
};

/* Also clears the border beside those rows. */
void row_filter_run(const struct row_filter *filter, int thread, const struct filter_task *task,
                    struct slab_counters *counters);

#endif
