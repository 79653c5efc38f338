#include "kernels/cpu/backproject.h"

#include "kernels/row.h"

/* Positions are worked out for a run of voxels first, in a loop that compilers vectorise. */
enum { RUN_VOXELS = 64 };

struct run {
    int columns[RUN_VOXELS], rows[RUN_VOXELS]; /* in the bordered band */
    float column_fractions[RUN_VOXELS], row_fractions[RUN_VOXELS], weights[RUN_VOXELS];
};

/* One axis of the detector. A position is split into pixel and fraction before the band's whole-number origin
 * is taken off, so the fraction does not depend on the band. */
struct detector_axis {
    float middle, low, high;
    int origin;
};

static struct detector_axis axis_of(int size, int first_possible, struct span held)
{
    /* Counting from before the first possible pixel keeps positions positive, so that truncation rounds down.
     */
    const int start = first_possible - BAND_BORDER;
    return (struct detector_axis){0.5f * (float)(size - 1) - (float)start,
                                  (float)(held.first - BAND_BORDER - start), (float)(span_end(held) - start),
                                  held.first - BAND_BORDER - start};
}

void backproject_line(const struct recipe *recipe, const struct view_matrix *matrix,
                      const struct filtered_band *band, int y, int z, float *line)
{
    const struct span inside = recipe->mask.lines[y], kept = recipe->row.kept_columns;
    const struct detector_axis across = axis_of(recipe->row.columns, kept.first, kept);
    const struct detector_axis down = axis_of(recipe->row.filtered_rows, 0, band->rows);
    const ptrdiff_t pitch = bordered_columns(recipe);
    const int *size = recipe->grid.size;
    const float middle_x = 0.5f * (float)(size[0] - 1);
    float steps[3], starts[3];
    for (int i = 0; i < 3; i++) {
        const float *m = matrix->rows[i];
        steps[i] = m[0];
        starts[i] = m[1] * ((float)y - 0.5f * (float)(size[1] - 1)) +
                    m[2] * ((float)z - 0.5f * (float)(size[2] - 1)) + m[3];
    }

    for (int first = inside.first; first < span_end(inside); first += RUN_VOXELS) {
        const int count = int_min(RUN_VOXELS, span_end(inside) - first);
        struct run run;
        for (int i = 0; i < count; i++) {
            const float x = (float)(first + i) - middle_x, inverse = 1 / (starts[2] + steps[2] * x);
            const float u =
                clamp_float((starts[0] + steps[0] * x) * inverse + across.middle, across.low, across.high);
            const float v =
                clamp_float((starts[1] + steps[1] * x) * inverse + down.middle, down.low, down.high);
            run.columns[i] = (int)u - across.origin;
            run.rows[i] = (int)v - down.origin;
            run.column_fractions[i] = u - (float)(int)u;
            run.row_fractions[i] = v - (float)(int)v;
            run.weights[i] = inverse * inverse;
        }
        for (int i = 0; i < count; i++) {
            const float *upper = band->bordered + run.rows[i] * pitch + run.columns[i],
                        *lower = upper + pitch;
            const float above = upper[0] + run.column_fractions[i] * (upper[1] - upper[0]);
            const float below = lower[0] + run.column_fractions[i] * (lower[1] - lower[0]);
            line[first + i] += run.weights[i] * (above + run.row_fractions[i] * (below - above));
        }
    }
}
