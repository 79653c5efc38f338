/* Tells whether a table's commas are decimal marks or separators.
 *
 * A line like "1,5" or "view 1,5" is one number with a decimal comma, or an index and an angle. Both readings
 * are formed, and the one that looks like a scan's angles is taken: they turn one way, in even steps, over
 * 100 degrees or more. A heading breaks a tie; without one, the file is refused. */
#include "io/text/text_table.h"

#include "core/size.h"
#include "core/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* No scan covers less, and two-digit fractions that are misread as angles (0 to 99) never cover as much. */
static const double LEAST_ARC_DEG = 100;

/* Rounding to tenths spreads even steps by 0.2. Whole angles read as fractions spread them by 0.7 or more
 * where they gain a digit, as from "49,98" to "50,100". */
static const double EVEN_SPREAD_DEG = 0.25;

static const char *comma_in(const struct cell *cell)
{
    return memchr(cell->text, ',', (size_t)cell->length);
}

/* Tabs and semicolons leave no doubt that a comma separates nothing. */
static bool is_divided(const struct row *row)
{
    return !row->is_split_at_spaces && row->cell_count > 1;
}

/* Whether cells like "0,5" clearly outnumber those like "1,0.5", "p7,2" and the "1," of "1, 2", in which the
 * comma must be a separator. Titles may hold a few of either, so the test is by majority. */
static bool has_decimal_majority(const struct text_table *table)
{
    int decimals = 0, others = 0;
    for (const struct row *row = table->rows; row < table->rows + table->row_count; row++) {
        int row_decimals = 0, listed = 0;
        for (const struct cell *cell = row->cells; !row->is_comment && cell < row->cells + row->cell_count;
             cell++) {
            const char *comma = comma_in(cell);
            row_decimals += cell->kind == CELL_NUMBER && comma;
            listed += cell->kind == CELL_NUMBER && cell->text[cell->length] == ',';
            others += cell->kind == CELL_TEXT && comma && !is_divided(row) &&
                      strcspn(cell->text, DIGITS "\n") < (size_t)cell->length;
        }
        decimals += row_decimals;
        others += row_decimals ? 0 : listed;
    }
    return decimals > 2 * others;
}

/* Statistics of a list of numbers, taken as angles. Its steps go the shorter way round the circle. */
struct reading {
    int count, forward_steps, backward_steps, rises, falls;
    double last, least, most, least_step, most_step;
};

static void reading_add(struct reading *reading, double angle)
{
    if (reading->count++ == 0) {
        *reading = (struct reading){.count = 1,
                                    .last = angle,
                                    .least = angle,
                                    .most = angle,
                                    .least_step = INFINITY,
                                    .most_step = -INFINITY};
        return;
    }
    const double step = remainder(angle - reading->last, 360);
    reading->forward_steps += step > 0;
    reading->backward_steps += step < 0;
    reading->rises += angle > reading->last;
    reading->falls += angle < reading->last;
    reading->least = fmin(reading->least, angle);
    reading->most = fmax(reading->most, angle);
    reading->least_step = fmin(reading->least_step, step);
    reading->most_step = fmax(reading->most_step, step);
    reading->last = angle;
}

static double arc_of(const struct reading *reading)
{
    return reading->most - reading->least;
}

static bool is_even(const struct reading *reading)
{
    return reading->most_step - reading->least_step <= EVEN_SPREAD_DEG;
}

static bool counts_up(const struct reading *reading)
{
    return reading->least_step == 1 && reading->most_step == 1;
}

/* Whether the value changes often enough for an angle. Several projections may share an angle, but a fraction
 * that changes once or twice is none. */
static bool moves_often(const struct reading *reading)
{
    const int most_projections_at_an_angle = 16;
    return reading->rises + reading->falls > reading->count / most_projections_at_an_angle;
}

static bool is_monotonic(const struct reading *reading)
{
    return moves_often(reading) && (!reading->rises || !reading->falls);
}

/* Angles within one turn may wrap round, and start again as those of an interlaced scan do. Fractions wrap
 * too, but at 10, 100 or 1000. */
static bool turns_one_way(const struct reading *reading)
{
    if (arc_of(reading) < LEAST_ARC_DEG)
        return int_max(reading->rises, reading->falls) == reading->count - 1;
    if (arc_of(reading) > 360)
        return is_monotonic(reading);
    return moves_often(reading) && 4 * int_min(reading->forward_steps, reading->backward_steps) <
                                       int_max(reading->forward_steps, reading->backward_steps);
}

/* The three readings of the data: as decimal numbers, the integers before the commas, and those after
 * them. */
struct readings {
    const struct row *first_row;
    const struct cell *first_cell; /* the first number with a comma */
    struct reading decimals, before, after;
    bool has_last_zero, has_other_widths; /* in the digits after the commas */
    bool is_time;                         /* as in "12:00:01,2" */
};

static void add_number(struct readings *readings, const struct row *row, const struct cell *cell)
{
    const char *comma = comma_in(cell);
    reading_add(&readings->decimals, cell->value);
    reading_add(&readings->before, trunc(cell->value));
    reading_add(&readings->after, comma ? strtod(comma + 1, NULL) : 0);
    if (!comma)
        return;
    if (!readings->first_cell) {
        readings->first_row = row;
        readings->first_cell = cell;
    }
    const size_t digits = strspn(comma + 1, DIGITS);
    readings->has_last_zero |= digits > 1 && comma[digits] == '0';
    readings->has_other_widths |= digits != strspn(comma_in(readings->first_cell) + 1, DIGITS);
}

/* Forms the readings from the rows of data: those with as many cells and numbers as the last row, unless that
 * is a remark of another shape. Returns false if the commas can only be decimal marks. */
static bool form_readings(const struct text_table *table, struct readings *readings)
{
    const struct row *last = NULL, *end = table->rows + table->row_count;
    for (const struct row *row = table->rows; row < end; row++)
        if (!row->is_comment && row->number_count &&
            (!last || row + 1 < end || row->cell_count == last->cell_count))
            last = row;
    for (const struct row *row = table->rows; last && row < end; row++) {
        if (row->is_comment || row->cell_count != last->cell_count || row->number_count != last->number_count)
            continue;
        const struct cell *cell = row->cells + row->cell_count - 1;
        while (cell->kind != CELL_NUMBER)
            cell--;
        readings->is_time = row->number_count > 1 && cell->text[-1] == ':';
        if ((row->number_count > 1 && !readings->is_time) || is_divided(row) ||
            cell->text[cell->length] == '"')
            return false;
        add_number(readings, row, cell);
    }
    return readings->first_cell && readings->decimals.count > 1;
}

/* A line of two names above the data, one of them the angle's. */
struct heading {
    int angle_column;  /* -1 if there is none */
    bool may_be_title; /* "Angles, measured" or "Sample A,angles" */
};

static bool is_unit(const char *name, const char *end)
{
    static const char *const units[] = {"deg", "degree", "degrees", "grad"};
    name += strspn(name, " ([");
    name += strncasecmp(name, "in ", 3) == 0 ? 3 : 0;
    const size_t length = strcspn(name, " )]\n");
    for (int i = 0; i < COUNT_OF(units); i++)
        if (length == strlen(units[i]) && strncasecmp(name, units[i], length) == 0)
            return true;
    return name >= end;
}

/* Several words, not counting a unit in brackets. */
static bool is_phrase(const char *name, const char *end)
{
    name += strspn(name, " ");
    const char *blank = name < end ? memchr(name, ' ', (size_t)(end - name)) : NULL;
    return blank && isalnum((unsigned char)blank[1]);
}

/* "Winkel,Grad" names one column and its unit, and "Angles, day two" is a title. */
static struct heading find_heading(const struct text_table *table, const struct row *data)
{
    struct heading heading = {.angle_column = -1};
    for (const struct row *row = table->rows; row < data; row++) {
        const struct cell *last = &row->cells[row->cell_count - 1];
        const char *start = row->cells->text, *end = last->text + last->length;
        const char *comma = memchr(start, ',', (size_t)(end - start));
        if (row->number_count || !comma || memchr(comma + 1, ',', (size_t)(end - comma - 1)) ||
            is_unit(comma + 1, end))
            continue;
        const int scores[2] = {text_angle_score(start, (int)(comma - start)),
                               text_angle_score(comma, (int)(end - comma))};
        const bool is_second = scores[1] > scores[0], is_spaced = comma[1] == ' ';
        const bool has_phrase = is_second ? is_phrase(start, comma) : is_phrase(comma + 1, end);
        if (scores[0] != scores[1] && (is_second || !is_spaced || !has_phrase))
            heading = (struct heading){is_second, has_phrase || (is_spaced && !is_second)};
    }
    return heading;
}

enum comma_use { COMMA_UNDECIDED, COMMA_DECIMAL, COMMA_SEPARATOR };

static enum comma_use use_by_numbers(const struct readings *readings)
{
    const struct reading *after = &readings->after;
    const bool has_index = counts_up(&readings->before), is_long = arc_of(after) >= LEAST_ARC_DEG;
    /* A fraction ends in zeros only to fill a fixed width. */
    if (readings->has_last_zero && readings->has_other_widths)
        return COMMA_SEPARATOR;
    /* Angles in no order look like the jitter of fractions, but fill a turn and go no further. */
    const bool may_be_shuffled =
        after->most <= 360 &&
        (arc_of(after) >= 300 || (has_index && is_long && !is_even(&readings->decimals)));
    if (!turns_one_way(after))
        return may_be_shuffled ? COMMA_UNDECIDED : COMMA_DECIMAL;
    if (!is_even(&readings->decimals))
        return has_index || is_long ? COMMA_SEPARATOR : COMMA_UNDECIDED;
    if (is_long == (arc_of(&readings->decimals) >= LEAST_ARC_DEG))
        return COMMA_UNDECIDED;
    return is_long ? COMMA_SEPARATOR : COMMA_DECIMAL;
}

/* A title may look like a heading, so a heading counts only if the column that it names could be angles. */
static enum comma_use use_of_commas(const struct readings *readings, struct heading heading)
{
    if (readings->is_time)
        return heading.angle_column == 1 ? COMMA_SEPARATOR : COMMA_DECIMAL;
    const enum comma_use use = use_by_numbers(readings);
    if (heading.angle_column < 0 || use == COMMA_SEPARATOR)
        return use;
    const struct reading *after = &readings->after;
    const enum comma_use as_headed = heading.may_be_title ? COMMA_UNDECIDED : COMMA_SEPARATOR;
    if (heading.angle_column == 1) {
        if (use == COMMA_DECIMAL)
            return is_monotonic(after) ? as_headed : COMMA_DECIMAL;
        return turns_one_way(after) ? COMMA_SEPARATOR : as_headed;
    }
    if (counts_up(after))
        return COMMA_SEPARATOR;
    const bool needs_fractions = is_even(&readings->decimals) && !is_even(&readings->before);
    return needs_fractions || after->most == 0 ? COMMA_DECIMAL : as_headed;
}

bool decimal_comma_decide(const struct text_table *table, bool *is_decimal, struct error *error)
{
    struct readings readings = {0};
    *is_decimal = has_decimal_majority(table);
    if (!*is_decimal || !form_readings(table, &readings))
        return true;
    const enum comma_use use = use_of_commas(&readings, find_heading(table, readings.first_row));
    *is_decimal = use == COMMA_DECIMAL;
    return use != COMMA_UNDECIDED ||
           REFUSE(
               error,
               "%s, line %d: \"%.*s\" may be one number with a decimal comma, or two numbers; write decimal "
               "points, or head the columns \"index,angle\" or \"angle,index\"",
               table->path, readings.first_row->line, readings.first_cell->length, readings.first_cell->text);
}
