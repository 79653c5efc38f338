/* Splits a text file into rows of cells. Private to this
 * layer. */
#ifndef FDK_IO_TEXT_TEXT_TABLE_H
#define FDK_IO_TEXT_TEXT_TABLE_H

#include "core/error.h"

enum cell_kind { CELL_EMPTY, CELL_NUMBER, CELL_TEXT };

struct cell {
    const char *text; /* not terminated */
    int length;
    enum cell_kind kind;
    double value; /* of a number, which may be NaN or infinite */
};

struct row {
    int line; /* from 1 */
    const struct cell *cells;
    int cell_count, number_count, text_count; /* empty cells at the end are left out */
    bool is_comment;                          /* kept because it may name the columns */
    bool is_split_at_spaces;                  /* the line has no tab, semicolon or separating comma */
};

/* Lines without content have no row. */
struct text_table {
    const char *path; /* not owned */
    char *text;
    struct cell *cells;
    struct row *rows;
    int cell_count, row_count;
    bool is_flat_list; /* the numbers stand in a single pair of brackets */
};

/* Splits it with commas as decimal marks. Free the table whether or not this succeeds. */
bool text_table_read(const char *path, struct text_table *table, struct error *error);
void text_table_free(struct text_table *table);

/* Splits it again, with commas as decimal marks or as separators. */
bool text_table_split(struct text_table *table, bool is_comma_decimal, struct error *error);

/* How surely the text names an angle: 2 for a word such as "theta", and 1 more for "deg". */
int text_angle_score(const char *text, int length);

/* Whether the commas are decimal marks or separators (decimal_comma.c). `table` has been split as if they
 * were decimal marks. Refuses one that may be read either way. */
bool decimal_comma_decide(const struct text_table *table, bool *is_decimal, struct error *error);

#endif
