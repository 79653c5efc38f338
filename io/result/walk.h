/* Goes through a folder that holds a result, and tells the result's entries from others. Private to this
 * layer. */
#ifndef FDK_IO_RESULT_WALK_H
#define FDK_IO_RESULT_WALK_H

#include "io/result/place.h"

struct folder_contents {
    int owned_count, other_count;
    uint64_t owned_bytes;
};

enum chore {
    CHORE_COUNT,
    CHORE_CLEAR,     /* remove the result's entries */
    CHORE_HAND_OVER, /* ... and move all others into the folder that has the result's name */
};

bool result_walk(const struct result_place *place, const char *path, enum chore chore,
                 struct folder_contents *contents, struct error *error);

#endif
