/* Publishes a result of two files, a header that names its data, so that the header's name leads to a whole
 * result at every instant. Private to this layer.
 *
 * No call renames two files at once. So the old data gets a second name, DATA.replaced, and the old header is
 * made to name that. The new data can then take its name unnoticed, and renaming the new header changes the
 * result. */
#ifndef FDK_IO_RESULT_PAIR_H
#define FDK_IO_RESULT_PAIR_H

#include "io/result/place.h"

/* `data_path` is the data file as the header names it, with no link followed. A file whose partial is not
 * claimed has been renamed already, so this can be repeated after a crash at any point. */
bool result_pair_publish(struct result_place *header, struct result_place *data, const char *data_path,
                         struct error *error);

#endif
