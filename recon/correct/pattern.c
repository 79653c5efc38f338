#include "recon/correct/pattern_steps.h"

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

/* From fourth differences along `count` lines of `length` values. */
static bool scatter_of_lines(const float *image, int length, ptrdiff_t step, int count, ptrdiff_t line_step,
                             float *scatter, struct error *error)
{
    const int used = int_min(count, SCATTER_LINES);
    float *differences = malloc((size_t)used * (size_t)length * sizeof *differences);
    if (!differences)
        return OUT_OF_MEMORY(error, "a search for rings");
    size_t found = 0;
    for (int line = 0; line < used; line++)
        for (int i = 2; i + 2 < length; i++) {
            const float *value = image + (2 * line + 1) * count / (2 * used) * line_step + i * step;
            differences[found++] =
                value[-2 * step] + value[2 * step] - 4 * (value[-step] + value[step]) + 6 * *value;
        }
    *scatter = statistics_scatter(differences, found) / sqrtf(70);
    free(differences);
    return true;
}

bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, columns, 1, rows, columns, scatter, error);
}

bool scatter_of_columns(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    return scatter_of_lines(image, rows, columns, columns, 1, scatter, error);
}

bool pattern_find(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    memset(search->pattern, 0, pattern_index(search, 0, search->rows) * sizeof *search->pattern);
    return pattern_take_columns(search, pool, error) && pattern_take_pixels(search, pool, error);
}
