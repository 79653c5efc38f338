#include "kernels/parameters.h"

#include <stdlib.h>

struct view_matrix view_matrix_of(const struct pose *pose, const struct grid *grid, double scale)
{
    const struct projector projector = pose_projector(pose);
    const struct vector center = {grid->center_mm[0], grid->center_mm[1], grid->center_mm[2]};
    struct view_matrix matrix;
    for (int i = 0; i < 3; i++) {
        const struct vector line = vector_scale(projector.rows[i], scale);
        matrix.rows[i][0] = (float)(line.x * grid->voxel_mm[0]);
        matrix.rows[i][1] = (float)(line.y * grid->voxel_mm[1]);
        matrix.rows[i][2] = (float)(line.z * grid->voxel_mm[2]);
        matrix.rows[i][3] = (float)vector_dot(line, vector_minus(center, pose->source));
    }
    return matrix;
}

void parameters_free(struct parameters *parameters)
{
    free(parameters->spectrum);
    free(parameters->column_taps);
    free(parameters->weights);
    free(parameters->matrices);
    free(parameters->helix_views);
    height_weights_free(&parameters->heights);
    texel_layout_free(&parameters->layout);
    mask_free(&parameters->mask);
    *parameters = (struct parameters){0};
}
