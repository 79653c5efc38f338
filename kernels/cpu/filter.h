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

/* Weighs, convolves and stores. */
void row_filter_run(const struct row_filter *filter, int thread, const struct filter_task *task,
                    struct slab_counters *counters);

/* The steps of that, on a thread's scratch columns, which the first two return. */
struct batch_column *row_filter_columns(const struct row_filter *filter, int thread);
struct batch_column *row_filter_weigh(const struct row_filter *filter, int thread,
                                      const struct filter_task *task, struct slab_counters *counters);
void row_filter_convolve(const struct row_filter *filter, struct batch_column *columns);
/* Also clears the border beside the task's rows. */
void row_filter_store(const struct row_filter *filter, const struct row_parameters *row,
                      const struct batch_column *columns, const struct filter_task *task);

/* The mean over a box of columns about `index`. */
INLINE float batch_column_mean(const struct row_parameters *parameters, const struct row_box *box,
                               const struct batch_column *columns, int part, int index, int row)
{
    if (box->reach == 0)
        return columns[index].parts[part][row];
    float sum = 0;
    for (int offset = -box->reach; offset <= box->reach; offset++)
        sum += box_weight(box, offset) *
               columns[padded_index_beside(parameters, index, offset)].parts[part][row];
    return sum;
}

#endif
