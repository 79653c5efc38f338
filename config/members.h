/* Reads and prints the members of an object, by the table's rows for its scope. */
#ifndef FDK_CONFIG_MEMBERS_H
#define FDK_CONFIG_MEMBERS_H

#include "config/values/value.h"

/* Checks the names, reads the values and fills in the defaults. `object` may be NULL. */
bool members_read(struct reader *reader, const char *scope, const cJSON *object, void *base);

/* A new object with the keys that apply and have a value; NULL when memory is out. */
cJSON *members_print(const struct config *config, const char *scope, const void *base);

/* Adds a step to the reader's place, and returns the mark that reader_leave() goes back to. */
size_t reader_enter_item(struct reader *reader, int index);
void reader_leave(struct reader *reader, size_t mark);

#endif
