#include "correct/pattern_steps.h"

#include "core/size.h"
#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SCATTER_LINES = 64 };

bool lines_create(int count, struct lines *lines, struct error *error)
{
    lines->scratch = calloc(smoother_scratch_count(count) + (size_t)count, sizeof(double));
    if (!lines->scratch)
        return OUT_OF_MEMORY(error, "a search for rings");
    lines->values[0] = (void *)(lines->scratch + smoother_scratch_count(count));
    lines->values[1] = lines->values[0] + count;
    return true;
}

/* From fourth differences of values `lag` apart, along `count` lines of `length` values. */
static bool scatter_of_lines(const float *image, int length, ptrdiff_t step, int lag, int count,
                             ptrdiff_t line_step, float *scatter, struct error *error)
{
    const int used = int_min(count, SCATTER_LINES);
    float *differences = malloc((size_t)used * (size_t)length * sizeof *differences);
    if (!differences)
        return OUT_OF_MEMORY(error, "a search for rings");
    const ptrdiff_t apart = step * lag;
    size_t found = 0;
    for (int line = 0; line < used; line++)
        for (int i = 2 * lag; i + 2 * lag < length; i++) {
            const float *value = image + (2 * line + 1) * count / (2 * used) * line_step + i * step;
            differences[found++] =
                value[-2 * apart] + value[2 * apart] - 4 * (value[-apart] + value[apart]) + 6 * *value;
        }
    *scatter = statistics_scatter(differences, found) / sqrtf(70);
    free(differences);
    return true;
}

bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, columns, 1, 1, rows, columns, scatter, error);
}

bool blurred_scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    float wide = 0;
    if (!scatter_of_rows(image, columns, rows, scatter, error) ||
        !scatter_of_lines(image, columns, 1, 2, rows, columns, &wide, error))
        return false;
    /* A smooth sample gains sixteenfold from the lag, and a blurred pattern less than eightfold. */
    *scatter = wide < 8 * *scatter ? fmaxf(*scatter, wide) : *scatter;
    return true;
}

bool scatter_of_columns(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, rows, columns, 1, columns, 1, scatter, error);
}

bool pattern_find(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    memset(search->pattern, 0, pattern_index(search, 0, search->rows) * sizeof *search->pattern);
    return pattern_take_columns(search, pool, error) && pattern_take_pixels(search, pool, error);
}
