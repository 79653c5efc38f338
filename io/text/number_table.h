/* Text files of numbers, as people and spreadsheets save them. */
#ifndef FDK_IO_TEXT_NUMBER_TABLE_H
#define FDK_IO_TEXT_NUMBER_TABLE_H

#include "core/error.h"

/* Reads records of `width` finite numbers into a new array: 1 for angles, 12 for poses. */
bool number_table_read(const char *path, int width, double **numbers, int *record_count, struct error *error);

#endif
