/* Decides which cells of a table are the records. Where a table can be read in two ways, it is refused. */
#include "io/text/number_table.h"

#include "core/size.h"
#include "io/text/text_table.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_QUOTE = 60 };

/* The rows from the first that holds data to the last, comments included. */
struct body {
    const struct text_table *table;
    const struct row *first, *end;
    double *numbers; /* room for every cell */
    int count;
};

static const struct row *next_row(const struct body *body, const struct row *row)
{
    for (row++; row < body->end && row->is_comment;)
        row++;
    return row;
}

static bool refuse_cell(const struct body *body, const struct row *row, const struct cell *cell,
                        struct error *error)
{
    return REFUSE(error, "%s, line %d: \"%.*s\" is not a finite number; correct it, or start the line with #",
                  body->table->path, row->line, cell->length < LONGEST_QUOTE ? cell->length : LONGEST_QUOTE,
                  cell->text);
}

static bool take_cell(struct body *body, const struct row *row, const struct cell *cell, struct error *error)
{
    if (cell->kind != CELL_NUMBER || !isfinite(cell->value))
        return refuse_cell(body, row, cell, error);
    body->numbers[body->count++] = cell->value;
    return true;
}

static bool has_same_kinds(const struct row *a, const struct row *b)
{
    for (int i = 0; i < a->cell_count && i < b->cell_count; i++)
        if (a->cells[i].kind != b->cells[i].kind)
            return false;
    return a->cell_count == b->cell_count;
}

static bool is_mistyped_record(const struct row *row, const struct row *record)
{
    return !row->is_comment && row->cell_count == record->cell_count &&
           row->number_count > 2 * row->text_count;
}

/* Finds the rows of data. Titles stand above them, and remarks without numbers below. Rows of data hold text,
 * such as a file's name, only if all of them do. */
static bool find_body(const struct text_table *table, struct body *body, struct error *error)
{
    const struct row *first = NULL, *last = NULL, *end = table->rows + table->row_count;
    for (const struct row *row = table->rows; row < end; row++)
        if (!row->is_comment && row->number_count) {
            first = first || row->text_count ? first : row;
            last = row;
        }
    if (!last)
        return REFUSE(error, "%s holds no numbers; write one record a line", table->path);
    for (const struct row *row = table->rows; !first; row++)
        if (!row->is_comment && has_same_kinds(row, last))
            first = row;
    while (first > table->rows && is_mistyped_record(first - 1, first))
        first--;
    if (last + 1 < end && !last[1].is_comment && strchr("#+-.0123456789", last[1].cells[0].text[0]))
        last++; /* a mistyped number is no remark */
    body->first = first;
    body->end = last + 1;
    return true;
}

/* Whether the text in the rows is names, and not mistyped numbers or the "..." of a shortened print-out. */
static bool has_labels(const struct body *body)
{
    const struct row *row = body->first;
    for (const struct cell *cell = row->cells; cell < row->cells + row->cell_count; cell++)
        if (cell->kind == CELL_TEXT && strspn(cell->text, "0123456789.,+-") >= (size_t)cell->length)
            return false;
    return row + 1 < body->end;
}

/* Takes every number, row by row. */
static bool take_all(struct body *body, struct error *error)
{
    const bool is_labelled = has_labels(body);
    for (const struct row *row = body->first; row < body->end; row = next_row(body, row)) {
        const bool may_hold_text = row->text_count && is_labelled && has_same_kinds(row, body->first);
        for (const struct cell *cell = row->cells; cell < row->cells + row->cell_count; cell++)
            if ((cell->kind == CELL_NUMBER || (cell->kind == CELL_TEXT && !may_hold_text)) &&
                !take_cell(body, row, cell, error))
                return false;
    }
    return true;
}

/* These three look at every `stride`-th of `count` numbers. */
static bool is_counting(const double *numbers, int count, int stride)
{
    for (int i = stride; i < count; i += stride)
        if (numbers[i] != numbers[i - stride] + 1)
            return false;
    return numbers[0] == floor(numbers[0]);
}

static bool is_monotonic(const double *numbers, int count, int stride)
{
    for (int i = stride; i < count; i += stride)
        if ((numbers[i] - numbers[i - stride]) * (numbers[stride] - numbers[0]) <= 0)
            return false;
    return true;
}

static bool is_constant(const double *numbers, int count, int stride)
{
    for (int i = stride; i < count; i += stride)
        if (numbers[i] != numbers[0])
            return false;
    return true;
}

/* Keeps all but the first of each `stride` numbers. */
static void drop_index(struct body *body, int stride)
{
    int kept = 0;
    for (int i = 0; i < body->count; i++)
        if (i % stride)
            body->numbers[kept++] = body->numbers[i];
    body->count = kept;
}

/* The first row that does not hold `count` numbers, or NULL. */
static const struct row *find_odd_row(const struct body *body, int count)
{
    for (const struct row *row = body->first; row < body->end; row = next_row(body, row))
        if (row->number_count != count)
            return row;
    return NULL;
}

/* How surely a heading means the angle in degrees; 0 if it does not. */
static int angle_score(const struct cell *cell)
{
    static const char *const other_words[] = {"index", "idx", "number", "count", "step", "temp", "tilt"};
    char name[LONGEST_QUOTE + 1];
    snprintf(name, sizeof name, "%.*s", cell->kind == CELL_TEXT ? cell->length : 0, cell->text);
    for (int i = 0; i < COUNT_OF(other_words); i++)
        if (strcasestr(name, other_words[i]))
            return 0;
    return text_angle_score(name, (int)strlen(name));
}

/* The column that a row names as the angle's, or -1. `rival` is another that is as likely, or -1. */
static int angle_column(const struct row *heading, int *rival)
{
    int column = -1, best_score = 0;
    *rival = -1;
    for (int i = 0; i < heading->cell_count; i++) {
        const int score = angle_score(&heading->cells[i]);
        if (score > best_score) {
            best_score = score;
            column = i;
            *rival = -1;
        } else if (score && score == best_score) {
            *rival = i;
        }
    }
    return column;
}

/* Finds the heading above the data, if there are several columns and one is the angle's. Words separated only
 * by spaces may be a title, so they must match the columns one for one. */
static const struct row *find_heading(const struct body *body)
{
    const struct row *found = NULL, *last = body->end - 1;
    for (const struct row *row = body->table->rows; row < body->first; row++) {
        int rival = -1;
        const bool is_firm = !row->is_split_at_spaces && !last->is_split_at_spaces && !row->is_comment;
        if (row->cell_count > 1 && !row->number_count && angle_column(row, &rival) >= 0 &&
            (is_firm || row->cell_count == last->cell_count))
            found = row;
    }
    return found;
}

static bool starts_with(const struct cell *cell, const char *word)
{
    return (size_t)cell->length >= strlen(word) && strncasecmp(cell->text, word, strlen(word)) == 0;
}

/* A spreadsheet's last row may sum up the others. */
static bool is_summary(const struct row *row)
{
    static const char *const words[] = {"total", "sum", "mean", "average"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (starts_with(row->cells, words[i]) && !memchr(row->cells->text, '.', (size_t)row->cells->length))
            return true;
    return false;
}

/* "Angle list" or "Angles of the scan, day two" above an index and an angle names no column. */
static bool check_not_title(const struct body *body, const struct row *heading, struct error *error)
{
    const struct cell *name = heading->cells;
    const struct row *first = body->first, *last = body->end - 1;
    const bool is_phrase = heading->is_split_at_spaces || text_angle_score(name[1].text, name[1].length) ||
                           memchr(name->text, ' ', (size_t)name->length);
    if (!is_phrase || first->cell_count != 2 || last->cell_count != 2 ||
        !is_counting(body->numbers, body->count, 1) || first->cells[1].value == last->cells[1].value)
        return true;
    return REFUSE(
        error,
        "%s, line %d: the column under \"%.*s\" looks like an index; remove the line if it is a title, "
        "or else start it with \"angle,\"",
        body->table->path, heading->line, name->length, name->text);
}

static bool take_named_column(struct body *body, const struct row *heading, struct error *error)
{
    int rival = -1;
    const int column = angle_column(heading, &rival);
    const struct cell *names = heading->cells;
    if (rival >= 0)
        return REFUSE(error,
                      "%s, line %d: both \"%.*s\" and \"%.*s\" may be the angles; keep one of the columns",
                      body->table->path, heading->line, names[column].length, names[column].text,
                      names[rival].length, names[rival].text);
    for (const struct row *row = next_row(body, heading); row < body->end; row = next_row(body, row)) {
        const bool is_units = !body->count && !row->number_count; /* a second row of headings */
        if (is_units || (row + 1 == body->end && is_summary(row)))
            continue;
        if (column >= row->cell_count || row->cell_count > heading->cell_count ||
            (row->is_split_at_spaces && row->cell_count != heading->cell_count))
            return REFUSE(error, "%s, line %d has %d values, but line %d names %d columns; make them agree",
                          body->table->path, row->line, row->cell_count, heading->line, heading->cell_count);
        if (!take_cell(body, row, &row->cells[column], error))
            return false;
    }
    if (body->count == 0)
        return REFUSE(error, "%s holds no angles below line %d", body->table->path, heading->line);
    return column > 0 || check_not_title(body, heading, error);
}

static bool take_angles(struct body *body, struct error *error)
{
    const struct row *heading = find_heading(body);
    if (heading)
        return take_named_column(body, heading, error);
    if (!take_all(body, error))
        return false;

    const int columns = body->first->number_count, count = body->count;
    const struct row *odd = find_odd_row(body, columns);
    if (count == columns || (columns == 1 && !odd) || body->table->is_flat_list)
        return true;
    const double *numbers = body->numbers;
    const bool is_indexed =
        !odd && columns == 2 && is_counting(numbers, count, 2) && !is_constant(numbers + 1, count - 1, 2);
    const bool is_wrapped_list = columns > 1 && is_monotonic(numbers, count, 1);
    if (is_indexed && !is_wrapped_list)
        drop_index(body, 2);
    if (is_indexed != is_wrapped_list)
        return true;
    if (odd)
        return REFUSE(error, "%s, line %d has %d numbers, but line %d has %d; write one angle a line",
                      body->table->path, odd->line, odd->number_count, body->first->line, columns);
    return REFUSE(
        error,
        "%s, line %d has %d numbers, and nothing says which is the angle; write one angle a line, or "
        "name the columns in a first line, with \"angle\" for this one",
        body->table->path, body->first->line, columns);
}

/* A record may run over several lines, as a matrix does, but must end where one does. */
static bool take_records(struct body *body, int width, struct error *error)
{
    if (!take_all(body, error))
        return false;
    if (!find_odd_row(body, width + 1) && is_counting(body->numbers, body->count, width + 1)) {
        drop_index(body, width + 1);
        return true;
    }
    if (body->count == body->first->number_count && body->count % width == 0)
        return true;

    const struct row *start = body->first;
    int gathered = 0;
    for (const struct row *row = body->first; row < body->end && gathered < width;
         row = next_row(body, row)) {
        start = gathered ? start : row;
        if (gathered + row->number_count > width && gathered)
            break;
        gathered += row->number_count;
        gathered = gathered == width ? 0 : gathered;
    }
    return gathered == 0 || REFUSE(error, "%s, line %d: found %d numbers for a projection; each needs %d",
                                   body->table->path, start->line, gathered, width);
}

bool number_table_read(const char *path, int width, double **numbers, int *record_count, struct error *error)
{
    struct text_table table;
    struct body body = {.table = &table};
    bool is_comma_decimal = true;
    bool ok = text_table_read(path, &table, error) &&
              decimal_comma_decide(&table, &is_comma_decimal, error) &&
              (is_comma_decimal || text_table_split(&table, false, error)) && find_body(&table, &body, error);
    body.numbers = ok ? calloc((size_t)table.cell_count, sizeof *body.numbers) : NULL;
    ok = ok && (body.numbers || OUT_OF_MEMORY(error, path)) &&
         (width > 1 ? take_records(&body, width, error) : take_angles(&body, error));
    text_table_free(&table);
    if (!ok) {
        free(body.numbers);
        return false;
    }
    *numbers = body.numbers;
    *record_count = body.count / int_max(width, 1);
    return true;
}
