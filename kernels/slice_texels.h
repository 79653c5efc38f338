/* The arithmetic of texels that hold four neighbouring slices; geometry/slice_lanes.h has the idea. Each lane
 * of a layer is the filtered view, shifted down the columns and, if need be, along the rows. The GPU's
 * kernels and their reference in plain C both compile this file. */
#ifndef FDK_KERNELS_SLICE_TEXELS_H
#define FDK_KERNELS_SLICE_TEXELS_H

#include "kernels/parameters.h"

#include <math.h>

/* Shifts are rounded to the texture unit's own resolution, so that their taps can come from a table. */
enum { SHIFT_PHASES = 256 };

struct shift_taps {
    float weights[SHIFT_PHASES][TAP_COUNT];
};

void shift_taps_fill(struct shift_taps *table);

/* Layers that are shifted sideways have this many texels for each column; see sideways_source_of(). */
#define SIDEWAYS_OVERSAMPLING (4.0f / 3)
enum { SIDEWAYS_TAPS = 4 };

static inline float slice_texels_per_column(const struct texel_layout *layout)
{
    return layout->kind == TEXEL_SLICES && layout->slices.shifts_columns ? SIDEWAYS_OVERSAMPLING : 1;
}

/* How many columns (axis 0) or rows (1) beyond those that a voxel itself samples, it fetches texels from. It
 * is even, since texels are stored in pairs. */
static inline int slice_texels_reach(const struct texel_layout *layout, int axis)
{
    return layout->kind == TEXEL_SLICES && (axis || layout->slices.shifts_columns)
               ? round_up(layout->slices.reach_px[axis] + 1, 2)
               : 0;
}

/* Likewise for those texels and for the filtered pixels under its lane's taps together. */
static inline int slice_texels_halo(const struct texel_layout *layout, int axis)
{
    const int reach = slice_texels_reach(layout, axis);
    return reach ? int_max(reach, (axis ? (int)TAP_COUNT : (int)SIDEWAYS_TAPS) / 2 + 1) : 0;
}

/* One lane of one layer. */
struct lane {
    /* A texel that lies p columns (0) or rows (1) from the detector's middle is shifted by
     * shift_px[axis] + p growth. */
    float shift_px[2], growth;
    float gain; /* the lane's distance weight, over that of the middle of the four slices */
};

PORTABLE struct lane lane_of(const struct slice_lanes *lanes, const struct view_matrix *matrix,
                             int depth_class, int slice)
{
    const float slices = (float)slice - 0.5f * (SLICE_LANES - 1);
    const float w =
        lanes->axis_w / (lanes->first_magnification + (float)depth_class * lanes->magnification_step);
    const float inverse = 1 / (w + slices * matrix->rows[2][2]), factor = slices * inverse;
    const struct lane lane = {{factor * matrix->rows[0][2], factor * matrix->rows[1][2]},
                              -factor * matrix->rows[2][2],
                              w * inverse * w * inverse};
    return lane;
}

/* Texel i of a run is the sum over t of weights[phase][t] times the row first + i + t. */
struct run_source {
    int first, phase;
};

/* For the run that starts at `first`, a multiple of SHIFT_RUN. Texel i stands for row i + offset, and the
 * detector's middle is row `middle`. */
PORTABLE struct run_source run_source_of(const struct lane *lane, int first, float offset, float middle)
{
    const float position = (float)first + offset + 0.5f * (SHIFT_RUN - 1) - middle;
    const float steps = rintf((offset + lane->shift_px[1] + position * lane->growth) * SHIFT_PHASES);
    const float whole = floorf(steps * (1.0f / SHIFT_PHASES));
    const struct run_source source = {first + (int)whole - OWN_TAP, (int)(steps - whole * SHIFT_PHASES)};
    return source;
}

/* The taps repeat the detector's first and last row, since a step to zero would ring. A lane is zero only
 * from a whole row beyond them, so that a voxel on the detector never interpolates towards it. */
PORTABLE bool run_meets_detector(struct run_source source, int texel, int rows)
{
    const int row_before = source.first + OWN_TAP + texel;
    return row_before >= -1 && row_before < rows;
}

/* A texel is the sum over t of weights[t] times the column first + t. */
struct sideways_source {
    int first;
    float weights[SIDEWAYS_TAPS];
};

PORTABLE float linear_weight(float distance)
{
    return fmaxf(1 - fabsf(distance), 0);
}

/* After the ramp filter, a row has much detail near the Nyquist frequency, and linear interpolation passes
 * some beyond it. A shift at the same pitch would ring, or blur. So the linearly interpolated row is sampled
 * more densely, and sharpened by (-s, 1 + 2 s, -s) to undo the blur of the second interpolation, in the
 * fetch. */
PORTABLE struct sideways_source sideways_source_of(const struct lane *lane, int texel, float middle)
{
    const float sharpening = 0.15f, pitch = 1 / SIDEWAYS_OVERSAMPLING, unshifted = (float)texel * pitch;
    const float position = unshifted + lane->shift_px[0] + (unshifted - middle) * lane->growth,
                whole = floorf(position);
    struct sideways_source source = {(int)whole - 1, {0}};
    for (int tap = 0; tap < SIDEWAYS_TAPS; tap++) {
        const float distance = position - whole - (float)(tap - 1);
        const float beside = linear_weight(distance - pitch) + linear_weight(distance + pitch);
        source.weights[tap] = (1 + 2 * sharpening) * linear_weight(distance) - sharpening * beside;
    }
    return source;
}

/* A box of voxels, in the matrices' coordinates. */
struct voxel_box {
    float middle[3], half_size[3];
};

/* Bounds on the rows, from the detector's middle, that fetches for the voxels of one class in a box can
 * touch. With r and w the matrix's last two rows, the row is a + (r - a w) / w for any a. The a that makes r
 * - a w nearly independent of x and y gives tight bounds. */
PORTABLE void find_class_rows(const struct slice_lanes *lanes, const struct view_matrix *matrix,
                              int depth_class, const struct voxel_box *box, float rows_px[2])
{
    const float *r = matrix->rows[1], *w = matrix->rows[2];
    const float level = w[0] * w[0] + w[1] * w[1],
                a = level > w[2] * w[2] * 0.01f ? (r[0] * w[0] + r[1] * w[1]) / level : 0;
    float middle = r[3] - a * w[3], half = 0;
    for (int axis = 0; axis < 3; axis++) {
        middle += (r[axis] - a * w[axis]) * box->middle[axis];
        half += fabsf(r[axis] - a * w[axis]) * box->half_size[axis];
    }
    /* The middle of four slices may lie beyond the volume, and so beyond the outermost class. */
    const float inverse =
        (lanes->first_magnification + (float)depth_class * lanes->magnification_step) / lanes->axis_w;
    const float near = inverse + 0.5f * lanes->magnification_step / lanes->axis_w;
    const float slack = near - inverse + near * (1e-4f + SLICE_LANES * fabsf(w[2]) * near);
    rows_px[0] = a + (middle - half) * inverse - fabsf(middle - half) * slack - 1.5f;
    rows_px[1] = a + (middle + half) * inverse + fabsf(middle + half) * slack + 1.5f;
}

/* The class of a voxel is the nearest whole number to (classes - 1) clamp(slope / w + intercept, 0, 1). */
struct class_ramp {
    float slope, intercept;
};

static inline struct class_ramp class_ramp_of(const struct slice_lanes *lanes)
{
    const float width = lanes->magnification_step * (float)(lanes->classes - 1);
    const struct class_ramp ramp = {width > 0 ? lanes->axis_w / width : 0,
                                    width > 0 ? -lanes->first_magnification / width : 0};
    return ramp;
}

#endif
