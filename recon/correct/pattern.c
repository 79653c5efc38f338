#include "recon/correct/pattern_steps.h"

#include "core/size.h"
#include "core/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SCATTER_ROWS = 64 };

bool lines_create(int count, struct lines *lines, struct error *error)
{
    lines->scratch = calloc(smoother_scratch_count(count) + (size_t)count, sizeof(double));
    if (!lines->scratch)
        return OUT_OF_MEMORY(error, "a search for rings");
    lines->values[0] = (void *)(lines->scratch + smoother_scratch_count(count));
    lines->values[1] = lines->values[0] + count;
    return true;
}

/* From fourth differences. */
bool scatter_of_rows(const float *image, int columns, int rows, float *scatter, struct error *error)
{
    const int used_rows = int_min(rows, SCATTER_ROWS);
    float *differences = malloc((size_t)used_rows * (size_t)columns * sizeof *differences);
    if (!differences)
        return OUT_OF_MEMORY(error, "a search for rings");
    size_t count = 0;
    for (int i = 0; i < used_rows; i++) {
        const float *row = image + (size_t)((2 * i + 1) * rows / (2 * used_rows)) * (size_t)columns;
        for (int column = 2; column + 2 < columns; column++)
            differences[count++] =
                bend_at(row + column - 1) - 2 * bend_at(row + column) + bend_at(row + column + 1);
    }
    *scatter = statistics_scatter(differences, count) / sqrtf(70);
    free(differences);
    return true;
}

bool pattern_find(const struct pattern_search *search, struct pool *pool, struct error *error)
{
    memset(search->pattern, 0, pattern_index(search, 0, search->rows) * sizeof *search->pattern);
    return pattern_take_columns(search, pool, error) && pattern_take_pixels(search, pool, error);
}
