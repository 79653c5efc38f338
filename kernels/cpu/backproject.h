/* Backprojection in plain C: the definition that faster kernels are tested against. It uses each view's own
 * matrix and no symmetry. */
#ifndef FDK_KERNELS_CPU_BACKPROJECT_H
#define FDK_KERNELS_CPU_BACKPROJECT_H

#include "kernels/recipe.h"

/* Zeros round a filtered band, in which samples that miss it land. */
enum { BAND_BORDER = 2 };

/* Some filtered rows of one view, with a border on all four sides. */
struct filtered_band {
    const float *bordered;
    struct span rows;
};

static inline int bordered_columns(const struct recipe *recipe)
{
    return recipe->row.kept_columns.count + 2 * BAND_BORDER;
}

/* Adds one view to the unmasked voxels of line (y, z). `line` points at its x = 0. */
void backproject_line(const struct recipe *recipe, const struct view_matrix *matrix,
                      const struct filtered_band *band, int y, int z, float *line);

#endif
