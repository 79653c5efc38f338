/* Several files that describe one scan, as each of a vendor's reconstructions leaves one: NAME, NAME_01,
 * NAME_02, NAME_recon. */
#ifndef FDK_CONFIG_SCANNER_REVISIONS_H
#define FDK_CONFIG_SCANNER_REVISIONS_H

#include "core/text.h"

/* `paths` are in natural order, which is the order in which they were written. `*chosen` is the last that
 * changes anything, since it holds the refined axis and the operator's last choices. `*rival` is one that
 * describes another scan than the first, or 0 if none does. */
bool revisions_choose(const struct text_list *paths, int *chosen, int *rival, struct error *error);

#endif
