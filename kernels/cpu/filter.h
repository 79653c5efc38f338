/* Weights and ramp-filters rows on the CPU. */
#ifndef FDK_KERNELS_CPU_FILTER_H
#define FDK_KERNELS_CPU_FILTER_H

#include "kernels/row.h"

/* One thread's transforms and scratch rows. */
struct row_filter;

uint64_t row_filter_bytes(const struct recipe *recipe);
struct row_filter *row_filter_create(const struct recipe *recipe); /* NULL if memory is out */
void row_filter_destroy(struct row_filter *filter);

/* Filters one row of two neighbouring slots into their kept columns. */
void row_filter_run(struct row_filter *filter, int first_slot, const struct raw_band bands[2],
                    int filtered_row, float *const kept[2], struct slab_tally *tally);

#endif
