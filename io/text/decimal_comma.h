/* Tells whether a table's commas are decimal marks or separators. Private to this layer. */
#ifndef FDK_IO_TEXT_DECIMAL_COMMA_H
#define FDK_IO_TEXT_DECIMAL_COMMA_H

#include "io/text/text_table.h"

/* `table` has been split as if they were decimal marks. Refuses one that may be read either way. */
bool decimal_comma_decide(const struct text_table *table, bool *is_decimal, struct error *error);

#endif
