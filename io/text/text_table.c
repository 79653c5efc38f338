#include "io/text/text_table.h"

#include "core/size.h"
#include "core/text.h"
#include "io/text/text_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* What may stand around a number: quotes, brackets, the colon after an index. */
#define WRAPPING " \t\"'[](){}:"

/* Replaces what word processors and spreadsheets put in place of plain characters. */
static void simplify_characters(char *text)
{
    static const struct {
        const char *from;
        char to;
    } swaps[] = {
        {"\xE2\x88\x92", '-'},
        {"\xE2\x80\x93", '-'}, /* minus sign, en dash */
        {"\xE2\x80\x9C", '"'},
        {"\xE2\x80\x9D", '"'}, /* curly quotes */
        {"\xC2\xA0", ' '},
        {"\xE2\x80\xAF", ' '},
        {"\xA0", ' '}, /* unbreakable spaces */
        {"\xC2\xB0", ' '},
        {"\xC2\xBA", ' '},
        {"\xB0", ' '}, /* degree signs */
        {"\xEF\xBB\xBF", ' '},
        {"\xE2\x80\x8B", ' '}, /* invisible marks */
        {"|", ';'},
    };
    const size_t swap_count = sizeof swaps / sizeof swaps[0];
    char *to = text;
    for (const char *from = text; *from;) {
        size_t i = (unsigned char)*from < '|' ? swap_count : 0;
        while (i < swap_count && strncmp(from, swaps[i].from, strlen(swaps[i].from)) != 0)
            i++;
        *to++ = i < swap_count ? swaps[i].to : *from;
        from += i < swap_count ? strlen(swaps[i].from) : 1;
    }
    *to = '\0';
}

/* Blanks what leads up to a list in a program's print-out: "angles = np.array(" before "[0, 1". */
static void blank_assignments(char *text)
{
    for (char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const size_t before = strcspn(line, "[\n#%");
        size_t mark = before;
        while (mark && line[mark - 1] == ' ')
            mark--;
        if (line[before] == '[' && mark && strchr("=(", line[mark - 1]))
            memset(line, ' ', before);
    }
}

static bool is_degree_word(const char *text, size_t length)
{
    return length >= 3 && length <= 7 && strncasecmp(text, "degrees", length) == 0;
}

static struct cell parse_cell(const char *start, const char *end, bool is_comma_decimal)
{
    const char *outer_start = start;
    while (start < end && strchr(WRAPPING, *start))
        start++;
    while (start < end && (strchr(WRAPPING, end[-1]) || end[-1] == ','))
        end--;
    struct cell cell = {start, (int)(end - start), start == end ? CELL_EMPTY : CELL_TEXT, 0};
    if (start > outer_start && start[-1] == '(' && *end == ')') /* a spreadsheet's way to show a negative */
        return (struct cell){start - 1, cell.length + 2, cell.kind, 0};
    char copy[80];
    if (cell.kind == CELL_EMPTY || (size_t)cell.length >= sizeof copy)
        return cell;
    memcpy(copy, start, (size_t)cell.length);
    copy[cell.length] = '\0';
    char *comma = strchr(copy, ',');
    if (comma && (is_comma_decimal || *end == '"')) /* quotes keep a comma from separating */
        *comma = '.';

    char *rest = NULL;
    cell.value = strtod(copy, &rest);
    const char *unit = rest + strspn(rest, " ");
    if (rest > copy && !strpbrk(copy, "xX") && (!*unit || is_degree_word(unit, strlen(unit))))
        cell.kind = CELL_NUMBER;
    return cell;
}

/* Counts the cells, and stores them once there is room. */
static void add_cell(struct text_table *table, struct row *row, struct cell cell)
{
    if (table->cells)
        table->cells[table->cell_count + row->cell_count] = cell;
    row->cell_count++;
    row->number_count += cell.kind == CELL_NUMBER;
    row->text_count += cell.kind == CELL_TEXT;
}

static bool is_overfull(const struct text_table *table, const struct row *row)
{
    return table->cell_count + row->cell_count > TEXT_MOST_VALUES;
}

/* The first of `marks` outside double quotes, or `end`. */
static const char *find_unquoted(const char *at, const char *end, const char *marks)
{
    for (bool is_quoted = false; at < end && (is_quoted || !strchr(marks, *at)); at++)
        is_quoted ^= *at == '"';
    return at;
}

/* A unit stays with the word before it: "0.5 deg", "angle (deg)". */
static const char *word_end(const char *start, const char *end)
{
    const char *stop = find_unquoted(start, end, " :"), *next = stop;
    while (next < end && *next == ' ')
        next++;
    if (next + 1 < end && strchr("([", next[0]) && isalpha((unsigned char)next[1]))
        return find_unquoted(next, end, " ");
    const char *next_stop = find_unquoted(next, next + size_min((size_t)(end - next), sizeof "degrees"), " ");
    return is_degree_word(next, (size_t)(next_stop - next)) ? next_stop : stop;
}

static void add_words(struct text_table *table, struct row *row, const char *start, const char *end,
                      bool is_comma_decimal)
{
    while ((start += strspn(start, " ")) < end && !is_overfull(table, row)) {
        const char *stop = word_end(start, end);
        const struct cell cell = parse_cell(start, stop, is_comma_decimal);
        if (cell.kind != CELL_EMPTY)
            add_cell(table, row, cell);
        start = stop + (stop < end);
    }
}

static void split_line(struct text_table *table, struct row *row, const char *start, const char *end,
                       bool is_comma_decimal)
{
    const char *separators = is_comma_decimal ? ";\t" : ";\t,";
    row->is_split_at_spaces = find_unquoted(start, end, separators) == end;
    if (row->is_split_at_spaces) {
        add_words(table, row, start, end, is_comma_decimal);
        return;
    }
    for (int empties = 0; start < end && !is_overfull(table, row);) {
        const char *stop = find_unquoted(start, end, separators);
        const struct cell cell = parse_cell(start, stop, is_comma_decimal);
        for (; empties && cell.kind != CELL_EMPTY; empties--)
            add_cell(table, row, (struct cell){.text = start});

        /* Numbers may be separated by spaces as well, but a name or a time of day stays whole. */
        struct text_table counter = {0};
        struct row words = {0};
        if (cell.kind == CELL_TEXT && memchr(cell.text, ' ', (size_t)cell.length))
            add_words(&counter, &words, start, stop, is_comma_decimal);
        if (words.number_count && !words.text_count)
            add_words(table, row, start, stop, is_comma_decimal);
        else if (cell.kind != CELL_EMPTY)
            add_cell(table, row, cell);
        else
            empties++;
        start = stop + 1;
    }
}

/* A spreadsheet's "#N/A" or "#DIV/0!" is a value that went wrong. */
static bool is_comment(const char *line)
{
    if (line[0] != '#')
        return line[0] == '%' || line[0] == '!' || strncmp(line, "//", 2) == 0;
    const size_t capitals = strspn(line + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(line, "#N/A", 4) != 0 &&
           !(capitals && (line[capitals + 1] == '!' || line[capitals + 1] == '?'));
}

/* A comment at the end of a line follows a space, or a tab unless that may separate a heading's names. */
static const char *content_end(const char *start, const char *line_end)
{
    const char *blanks = strspn(start + strspn(start, " \t"), DIGITS "+-.") ? " \t" : " ";
    while (start < line_end && !(strchr(blanks, start[0]) && is_comment(start + 1)))
        start++;
    return start;
}

int text_angle_score(const char *text, int length)
{
    static const char *const angle_words[] = {"angle", "theta", "winkel", "omega"};
    int score = 0;
    bool has_unit = false;
    for (int at = 0; at < length; at++) {
        for (int i = 0; i < COUNT_OF(angle_words); i++) {
            const int letters = (int)strlen(angle_words[i]);
            if (at + letters <= length && strncasecmp(text + at, angle_words[i], (size_t)letters) == 0)
                score = 2;
        }
        has_unit |= at + 3 <= length && strncasecmp(text + at, "deg", 3) == 0;
    }
    return score + has_unit;
}

static void split_lines(struct text_table *table, bool is_comma_decimal)
{
    table->cell_count = table->row_count = 0;
    int line = 1;
    for (const char *start = table->text; *start && table->cell_count <= TEXT_MOST_VALUES; line++) {
        const char *line_end = start + strcspn(start, "\n"), *content = start + strspn(start, " \t");
        struct row row = {.line = line, .is_comment = is_comment(content)};
        if (row.is_comment)
            start = content + strspn(content, "#%!/");
        split_line(table, &row, start, content_end(start, line_end), is_comma_decimal);

        if (row.cell_count && table->rows) {
            row.cells = table->cells + table->cell_count;
            table->rows[table->row_count] = row;
        }
        table->row_count += row.cell_count > 0;
        table->cell_count += row.cell_count;
        start = line_end + (*line_end == '\n');
    }
}

bool text_table_split(struct text_table *table, bool is_comma_decimal, struct error *error)
{
    free(table->cells);
    free(table->rows);
    table->cells = NULL;
    table->rows = NULL;
    split_lines(table, is_comma_decimal);
    if (table->cell_count > TEXT_MOST_VALUES)
        return REFUSE(error, "%s " TOO_MANY_VALUES, table->path, TEXT_MOST_VALUES);
    table->cells = calloc((size_t)table->cell_count + 1, sizeof *table->cells);
    table->rows = calloc((size_t)table->row_count + 1, sizeof *table->rows);
    if (!table->cells || !table->rows)
        return OUT_OF_MEMORY(error, table->path);
    split_lines(table, is_comma_decimal);
    return true;
}

/* A quick lower bound on the number of cells, to refuse a far too long file before the slower passes. */
static int count_numbers_after_blanks(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text == '\n' || *text == ' ' || *text == '\t') && text[1] >= '0' && text[1] <= '9';
    return count;
}

bool text_table_read(const char *path, struct text_table *table, struct error *error)
{
    *table = (struct text_table){.path = path};
    if (!text_file_read(path, &table->text, error))
        return false;
    if (count_numbers_after_blanks(table->text) > TEXT_MOST_VALUES)
        return REFUSE(error, "%s " TOO_MANY_VALUES, path, TEXT_MOST_VALUES);
    simplify_characters(table->text);
    blank_assignments(table->text);
    const char *opening = table->text + strspn(table->text, " \t\n");
    table->is_flat_list = *opening == '[' && !strchr(opening + 1, '[') && !isalpha((unsigned char)opening[1]);
    return text_table_split(table, true, error);
}

void text_table_free(struct text_table *table)
{
    free(table->text);
    free(table->cells);
    free(table->rows);
}
