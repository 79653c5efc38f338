/* Sorts and checks a series of files by the numbers in their names. */
#ifndef FDK_IO_FILE_NUMBERING_H
#define FDK_IO_FILE_NUMBERING_H

#include "core/observer.h"
#include "core/text.h"

/* Natural order, except that names which first differ in a signed or decimal number go by its value:
 * digit by digit, "-10" would follow "-5", and "0.25" would follow "0.5". */
bool numbering_sort(char **paths, int count, struct error *error);

/* Refuses a name that does not belong to the series. A break in the numbering is described in `gap`, which is
 * left empty if there is none; a constant stride is no break. */
bool numbering_check_series(const struct text_list *paths, char *gap, size_t gap_capacity,
                            struct error *error);

/* Warns if the counter restarts within one folder, since that may be a second scan. A cycle of 60 or fewer is
 * taken for the seconds or minutes of a time stamp. */
bool numbering_warn_of_restart(const struct text_list *paths, const struct observer *observer,
                               struct error *error);

/* Whether the paths differ in nothing but one number, which rises without a break. */
bool numbering_is_one_run(const struct text_list *paths);

#endif
