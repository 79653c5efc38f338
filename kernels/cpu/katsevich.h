/* Katsevich's filter on the CPU; see kernels/katsevich.h. */
#ifndef FDK_KERNELS_CPU_KATSEVICH_H
#define FDK_KERNELS_CPU_KATSEVICH_H

#include "kernels/cpu/filter.h"

/* The images between the steps, for one batch. */
struct katsevich_batch {
    const struct parameters *parameters;
    struct span views;
    float *memory; /* the weighted image of the view before the batch, those of its views, and their lines */
    int most_views;
};

/* 0 for the other formulas. */
uint64_t katsevich_batch_bytes(const struct parameters *parameters, int most_views);

/* Each task takes two views. The rows of a task of the second step are kappa lines. */
void katsevich_weigh(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                     const struct filter_task *task, struct slab_counters *counters);
void katsevich_convolve(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                        const struct filter_task *task);
void katsevich_store(const struct katsevich_batch *batch, const struct row_filter *filter, int thread,
                     const struct filter_task *task);

/* Makes the weighted image at that position the one before the next batch. */
void katsevich_keep_view(const struct katsevich_batch *batch, int position);

#endif
