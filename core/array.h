/* Arrays that grow. */
#ifndef FDK_CORE_ARRAY_H
#define FDK_CORE_ARRAY_H

#include <stdlib.h>

/* Returns the array, reallocated if it has no room for one item more than `count`. If memory is out it
 * returns NULL, and the array stays as it was. */
static inline void *array_with_room(void *items, int count, int *capacity, size_t item_bytes)
{
    if (count < *capacity)
        return items;
    void *grown = reallocarray(items, 2 * (size_t)*capacity + 1, item_bytes);
    if (grown)
        *capacity = 2 * *capacity + 1;
    return grown;
}

#endif
