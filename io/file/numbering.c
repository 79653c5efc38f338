/* The number that orders a series may be a counter, an angle or a time stamp. Strays are found by the shape
 * of the names, and missing files by steps that differ from the median step. */
#include "io/file/numbering.h"

#include "core/size.h"
#include "core/statistics.h"
#include "os/path.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Doubles hold numbers of this many digits exactly. Longer ones are timestamps or serial numbers. */
enum { LONGEST_NUMBER = 15 };

/* Further decimals are a float's rounding error, as in "0.30000000000000004". */
enum { MOST_DECIMALS = 6 };

/* Numbers whose steps are at least this large, and often uneven, are time stamps and have no gaps. */
enum { SMALLEST_TIME_STAMP_STRIDE = 100 };

struct numbered {
    char *path;
    double value; /* in units of the series' last decimal place, so always whole */
    int decimals; /* as written */
};

struct numbering {
    struct numbered *files;
    int count, decimals;
};

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

static bool numbering_create(char *const *paths, int count, struct numbering *numbering, struct error *error)
{
    *numbering = (struct numbering){.files = calloc((size_t)count, sizeof(struct numbered)), .count = count};
    if (!numbering->files)
        return OUT_OF_MEMORY(error, "a list of names");
    for (int i = 0; i < count; i++)
        numbering->files[i].path = paths[i];
    return true;
}

/* The length of the start that all paths share, in either case, cut back so as not to end inside a number. */
static size_t shared_start(const struct numbering *numbering)
{
    const char *first = numbering->files[0].path;
    size_t length = strlen(first);
    for (int i = 1; i < numbering->count; i++)
        while (strncasecmp(first, numbering->files[i].path, length) != 0)
            length--;
    while (length && is_digit(first[length - 1]))
        length--;
    return length;
}

/* Parses "-12.5", "0,25" and the like, but no exponent. Gives its length, or 0. */
static size_t parse_decimal(const char *text, double *value, int *decimals)
{
    const size_t sign = text[0] == '-' || text[0] == '+', whole = strspn(text + sign, DIGITS);
    const char *mark = text + sign + whole;
    const size_t fraction = *mark == '.' || *mark == ',' ? strspn(mark + 1, DIGITS) : 0;
    if (whole == 0 || whole > LONGEST_NUMBER)
        return 0;
    *value = strtod(
        text_short("%.*s.%.*s", (int)(sign + whole), text, (int)fraction, fraction ? mark + 1 : "").text,
        NULL);
    *decimals = (int)fraction;
    return sign + whole + (fraction ? fraction + 1 : 0);
}

/* Fills in the values if the paths first differ in a number. `is_alone` says that the rest differs only in
 * case. */
static bool read_first_number(struct numbering *numbering, bool *is_alone)
{
    const size_t start = shared_start(numbering);
    const char *first_rest = NULL;
    numbering->decimals = 0;
    *is_alone = true;
    for (int i = 0; i < numbering->count; i++) {
        struct numbered *file = &numbering->files[i];
        const size_t length = parse_decimal(file->path + start, &file->value, &file->decimals);
        if (length == 0)
            return false;
        const char *rest = file->path + start + length;
        first_rest = first_rest ? first_rest : rest;
        *is_alone &= strcasecmp(rest, first_rest) == 0;
        numbering->decimals = int_clamp(file->decimals, numbering->decimals, MOST_DECIMALS);
    }
    for (int i = 0; i < numbering->count; i++)
        numbering->files[i].value = round(numbering->files[i].value * pow(10, numbering->decimals));
    return true;
}

static int compare_values(const void *a, const void *b)
{
    const struct numbered *left = a, *right = b;
    if (left->value != right->value)
        return left->value < right->value ? -1 : 1;
    return text_compare_naturally(left->path, right->path);
}

static double step_before(const struct numbering *numbering, int index)
{
    return numbering->files[index].value - numbering->files[index - 1].value;
}

/* The index of the first file with the value of the one before it, or 0. */
static int first_repeat(const struct numbering *numbering)
{
    for (int i = 1; i < numbering->count; i++)
        if (step_before(numbering, i) == 0)
            return i;
    return 0;
}

/* Where "1.1" and "1.10" both occur, the point separates two counters and is no decimal point. */
static bool has_two_counters(const struct numbering *numbering)
{
    for (int i = 1; i < numbering->count; i++)
        if (step_before(numbering, i) == 0 &&
            numbering->files[i].decimals != numbering->files[i - 1].decimals)
            return true;
    return false;
}

bool numbering_sort(char **paths, int count, struct error *error)
{
    if (count < 2)
        return true;
    text_sort_naturally(paths, count);
    struct numbering numbering;
    if (!numbering_create(paths, count, &numbering, error))
        return false;
    bool is_alone = false;
    if (read_first_number(&numbering, &is_alone)) {
        qsort(numbering.files, (size_t)count, sizeof *numbering.files, compare_values);
        if (!has_two_counters(&numbering))
            for (int i = 0; i < count; i++)
                paths[i] = numbering.files[i].path;
    }
    free(numbering.files);
    return true;
}

/* A name's shape is its letters, in lower case, with one mark for each number however that is written. */
static int next_in_shape(const char **name)
{
    enum { NUMBER_MARK = 256 };
    const char *digits = *name + strspn(*name, "+-.,");
    if (is_digit(*digits)) {
        *name = digits + strspn(digits, DIGITS ".,");
        return NUMBER_MARK;
    }
    return **name ? tolower((unsigned char)*(*name)++) : 0;
}

static int compare_shapes(const void *a, const void *b)
{
    const char *left = path_name(*(char *const *)a), *right = path_name(*(char *const *)b);
    for (;;) {
        const int left_mark = next_in_shape(&left), right_mark = next_in_shape(&right);
        if (left_mark != right_mark || !left_mark)
            return left_mark - right_mark;
    }
}

/* Whether the names agree up to their first number, as "p1_3fa9" and "p2_c07e" do. */
static bool share_stem(const struct text_list *paths)
{
    const char *first = path_name(paths->items[0]);
    const size_t length = strcspn(first, DIGITS);
    for (int i = 0; i < paths->count; i++) {
        const char *name = path_name(paths->items[i]);
        if (strncmp(name, first, length) != 0 || !is_digit(name[length]))
            return false;
    }
    return true;
}

static bool check_strays(const struct text_list *paths, struct error *error)
{
    char **sorted = malloc((size_t)paths->count * sizeof *sorted);
    if (!sorted)
        return OUT_OF_MEMORY(error, "a list of names");
    memcpy(sorted, paths->items, (size_t)paths->count * sizeof *sorted);
    qsort(sorted, (size_t)paths->count, sizeof *sorted, compare_shapes);
    const char *usual = sorted[0];
    int usual_count = 1;
    for (int i = 1, run = 1; i < paths->count; i++) {
        run = compare_shapes(&sorted[i - 1], &sorted[i]) == 0 ? run + 1 : 1;
        if (run > usual_count) {
            usual_count = run;
            usual = sorted[i - run + 1];
        }
    }
    free(sorted);

    /* Names that end in a random tag have all kinds of shapes, and none that is usual. */
    if (usual_count == paths->count || (usual_count * 4 <= paths->count && share_stem(paths)))
        return true;
    enum { MOST_NAMED = 4 };
    char strays[1024] = "";
    int stray_count = 0;
    for (int i = 0; i < paths->count; i++)
        if (compare_shapes(&paths->items[i], &usual) != 0 && stray_count++ < MOST_NAMED)
            text_append(strays, sizeof strays, "%s%s", strays[0] ? ", " : "", paths->items[i]);
    if (stray_count > MOST_NAMED)
        text_append(strays, sizeof strays, " and %d more", stray_count - MOST_NAMED);
    return REFUSE(
        error, "%s %s not belong to the series of %s; narrow the pattern, move %s away, or list the files",
        strays, stray_count == 1 ? "does" : "do", path_name(usual), stray_count == 1 ? "it" : "them");
}

/* Fills in the values from each path's run of digits number `field`, counted from the end if negative. */
static bool read_field(struct numbering *numbering, size_t start, int field)
{
    enum { MOST_FIELDS = 32 };
    numbering->decimals = 0;
    for (int i = 0; i < numbering->count; i++) {
        const char *path = numbering->files[i].path, *runs[MOST_FIELDS];
        int count = 0;
        for (const char *at = strpbrk(path + start, DIGITS); at && count < MOST_FIELDS;
             at = strpbrk(at + strspn(at, DIGITS), DIGITS))
            runs[count++] = at;
        const int index = field < 0 ? count + field : field;
        if (index < 0 || index >= count || strspn(runs[index], DIGITS) > LONGEST_NUMBER)
            return false;
        numbering->files[i].value = (double)strtoull(runs[index], NULL, 10);
    }
    return true;
}

/* A counter may start afresh, as in one folder after another. */
static bool is_restart(const struct numbering *numbering, int index)
{
    return step_before(numbering, index) < 0 && numbering->files[index].value == numbering->files[0].value;
}

/* Scores the values as a counter: the number of steps of 1, or 0 if they cannot be a counter. An angle's
 * whole part and a time stamp's minutes often repeat, and its seconds fall. A counter repeats only at the few
 * projections that were taken twice. */
static int counter_score(const struct numbering *numbering)
{
    int ones = 0, repeats = 0;
    for (int i = 1; i < numbering->count; i++) {
        const double step = step_before(numbering, i);
        if (step < 0 && !is_restart(numbering, i))
            return 0;
        ones += step == 1;
        repeats += step == 0;
    }
    return repeats <= 1 + numbering->count / 50 && 2 * ones >= numbering->count - 1 ? ones : 0;
}

/* Where names hold several numbers, fills in the values from the one with the best counter_score(). */
static bool read_counter(struct numbering *numbering)
{
    const size_t start = shared_start(numbering);
    int best_field = 0, best_score = 0;
    for (int direction = 1; direction >= -1; direction -= 2)
        for (int field = int_min(direction, 0); read_field(numbering, start, field); field += direction) {
            const int score = counter_score(numbering);
            if (score > best_score) {
                best_score = score;
                best_field = field;
            }
        }
    return best_score > 0 && read_field(numbering, start, best_field);
}

static bool usual_step(const struct numbering *numbering, double *stride, struct error *error)
{
    const size_t count = (size_t)numbering->count - 1;
    double *steps = malloc((size_t)numbering->count * sizeof *steps);
    if (!steps)
        return OUT_OF_MEMORY(error, "a list of names");
    for (size_t i = 0; i < count; i++)
        steps[i] = fabs(step_before(numbering, (int)i + 1));
    statistics_sort(steps, count);
    *stride = steps[(count - 1) / 2];
    free(steps);
    return true;
}

static void describe_gap(const struct numbering *numbering, double stride, char *gap, size_t capacity)
{
    /* Angles are rounded to their last digit, whether or not a decimal point is written. */
    const double tolerance = stride >= (numbering->decimals ? 2 : 10) ? 1 : 0;
    int first = 0, breaks = 0;
    for (int i = 1; i < numbering->count; i++)
        if (step_before(numbering, i) > 0 && fabs(step_before(numbering, i) - stride) > tolerance &&
            !breaks++)
            first = i;
    if (!breaks || (stride >= SMALLEST_TIME_STAMP_STRIDE && 4 * breaks > numbering->count))
        return;

    const struct numbered *before = &numbering->files[first - 1], *after = before + 1;
    const int decimals = numbering->decimals;
    const double unit = pow(10, -decimals), step = after->value - before->value;
    const double missing = round(step / stride) - 1;
    if (missing < 1 || fabs(step - (missing + 1) * stride) > (missing + 1) * tolerance)
        snprintf(gap, capacity, "the numbering steps by %.*f instead of %.*f", decimals, step * unit,
                 decimals, stride * unit);
    else if (missing == 1)
        snprintf(gap, capacity, "number %.*f is missing", decimals, (before->value + stride) * unit);
    else
        snprintf(gap, capacity, "numbers %.*f to %.*f are missing", decimals, (before->value + stride) * unit,
                 decimals, (after->value - stride) * unit);
    text_append(gap, capacity, " between %s and %s", before->path, after->path);
    if (breaks > 1)
        text_append(gap, capacity, " (the first of %d breaks)", breaks);
}

/* Fills in the values if the paths differ in one number alone, which never falls. */
static bool read_only_number(struct numbering *numbering)
{
    bool is_alone = false;
    bool ok = read_first_number(numbering, &is_alone) && is_alone;
    for (int i = 1; ok && i < numbering->count; i++)
        ok = step_before(numbering, i) >= 0;
    return ok;
}

bool numbering_check_series(const struct text_list *paths, char *gap, size_t gap_capacity,
                            struct error *error)
{
    gap[0] = '\0';
    if (paths->count < 2)
        return true;
    struct numbering numbering;
    if (!check_strays(paths, error) || !numbering_create(paths->items, paths->count, &numbering, error))
        return false;

    bool ok = true;
    if (read_only_number(&numbering) || read_counter(&numbering)) {
        const int repeat = first_repeat(&numbering);
        double stride = 1;
        ok = repeat ? REFUSE(error, "%s and %s have the same number; move one away, or list the files",
                             paths->items[repeat - 1], paths->items[repeat])
                    : usual_step(&numbering, &stride, error);
        if (ok)
            describe_gap(&numbering, stride, gap, gap_capacity);
    }
    free(numbering.files);
    return ok;
}

static bool share_folder(const char *a, const char *b)
{
    const ptrdiff_t length = path_name(a) - a;
    return path_name(b) - b == length && strncmp(a, b, (size_t)length) == 0;
}

bool numbering_warn_of_restart(const struct text_list *paths, const struct observer *observer,
                               struct error *error)
{
    enum { LONGEST_TIME_STAMP_CYCLE = 60 };
    struct numbering numbering;
    if (paths->count <= LONGEST_TIME_STAMP_CYCLE)
        return true;
    if (!numbering_create(paths->items, paths->count, &numbering, error))
        return false;
    int index = !read_only_number(&numbering) && read_counter(&numbering) ? 1 : paths->count;
    while (index < paths->count && !is_restart(&numbering, index))
        index++;
    if (index > LONGEST_TIME_STAMP_CYCLE && index < paths->count &&
        share_folder(paths->items[index - 1], paths->items[index]))
        observer_note(observer, NOTE_WARNING,
                      "the numbering starts afresh between %s and %s; they are taken for one scan, so if "
                      "they are two, give a pattern for one",
                      paths->items[index - 1], paths->items[index]);
    free(numbering.files);
    return true;
}

bool numbering_is_one_run(const struct text_list *paths)
{
    struct numbering numbering;
    struct error error;
    if (paths->count < 2 || !numbering_create(paths->items, paths->count, &numbering, &error))
        return false;
    const bool has_one_number = read_only_number(&numbering);
    free(numbering.files);
    char gap[2];
    return has_one_number && numbering_check_series(paths, gap, sizeof gap, &error) && !gap[0];
}
