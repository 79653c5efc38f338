/* The kernels' parameters: everything that decides a voxel's value, apart from the samples. A method's
 * prepare() derives them once for the whole volume. Nothing in them depends on how the work is divided, which
 * is why every split gives the same bits. */
#ifndef FDK_KERNELS_PARAMETERS_H
#define FDK_KERNELS_PARAMETERS_H

#include "core/encoding.h"
#include "core/extremes.h"
#include "core/polynomial.h"
#include "core/sample.h"
#include "geometry/height_weights.h"
#include "geometry/mask.h"
#include "kernels/smooth_field.h"

/* How the weight is divided among rays that measure the same line; see redundancy_weight() in
 * kernels/row.h. */
enum redundancy {
    REDUNDANCY_EVEN,   /* a full turn: one half each */
    REDUNDANCY_SHORT,  /* Parker's weights */
    REDUNDANCY_OFFSET, /* Wang's weights, for an offset detector */
};

/* Flat-field correction: transmission = (sample - dark) * inverse_flat. An inverse_flat of 0 marks a
 * defective pixel. From samples that are line integrals already, only `dark` is subtracted. */
struct pixel_gain {
    float dark, inverse_flat;
};

/* The corrections that act on single pixels; see kernels/pixel.h. Ring correction is part of the gains. */
struct pixel_repair {
    bool fills_bad_pixels, removes_zingers, corrects_hardening;
    int fill_rows;       /* how far up and down to look for good neighbours */
    float zinger_margin; /* in attenuation, for a pixel in air */
    float hardening[MOST_TERMS];
    /* A speck is a zinger if its attenuation lies this far below the air's. 0 turns that test off. */
    float above_air_margin;
    /* Where the flat field is dim, the margin grows with the noise: margin^2 >= above_air_variance *
     * inverse_flat. */
    float above_air_variance;
    bool keeps_black_lines; /* the object has thin opaque parts, so only a lone black pixel is a fault */
};

/* What the corrections did to a sample. Pixels that calibration found defective count as kept once they are
 * filled, since they have been reported already. */
enum pixel_status { PIXEL_KEPT, PIXEL_FILLED, PIXEL_CLAMPED, PIXEL_ZINGER, PIXEL_STATUSES };

struct slab_counters {
    unsigned long long counts[PIXEL_STATUSES]; /* PIXEL_KEPT is not counted */
    unsigned long long clipped[2];             /* voxels below the output's range, and above */
    struct extremes extremes;                  /* of the unmasked voxels' attenuation, if they were encoded */
};

static inline void counters_add(struct slab_counters *total, const struct slab_counters *part)
{
    for (int status = 0; status < PIXEL_STATUSES; status++)
        total->counts[status] += part->counts[status];
    for (int side = 0; side < 2; side++)
        total->clipped[side] += part->clipped[side];
    extremes_join(&total->extremes, part->extremes);
}

/* An interpolation kernel: the weights of the samples at offsets `first`, `first` + 1, and so on. OWN_TAP is
 * the last one at or before the interpolated position. */
enum { TAP_COUNT = 20, OWN_TAP = TAP_COUNT / 2 - 1 };

struct taps {
    int first;
    float weights[TAP_COUNT];
};

struct taps taps_for_shift(double shift);

/* A box filter over the rows, or the columns, within `reach` of one. Its two end samples have a weight of
 * their own; see methods/fdk/filter.h. */
struct row_box {
    int reach; /* 0 for no filtering */
    float inner_weight, end_weight;
};

/* The parameters of the way from raw samples to filtered rows. GPU kernels get them by value. */
struct row_parameters {
    int columns, rows;
    enum sample_type type;

    bool takes_logarithm;
    struct pixel_gain uniform_gain; /* where there is no image of gains */
    float least_signal;             /* above the dark level; less counts as this much */
    float attenuation_limit;        /* larger magnitudes are clamped, so that half floats cannot overflow */
    struct pixel_repair repair;
    struct row_box box;
    int column_reach; /* the greatest of any view's column_box */

    /* Filtered rows need not be the image's; see methods/fdk/resampling.h. */
    int filtered_rows;
    float row_shift; /* to the image's row, at the middle column */
    bool is_resampled;
    struct span row_reach; /* the offsets of the image's rows that a filtered row draws on */

    /* For the projector's near-transpose (methods/adjoint.c): each ray is weighted by its length instead.
     * Rows are not extended, and the redundancy is REDUNDANCY_EVEN. */
    bool is_adjoint;
    bool skips_ramp; /* the box filters still apply */

    enum redundancy redundancy;
    float arc_rad;                  /* REDUNDANCY_SHORT */
    float overlap_rad, feather_rad; /* REDUNDANCY_OFFSET: G and F in redundancy_weight() */
    bool is_overlap_narrow;         /* only a few pixels, which needs a smoother transition */
    /* If the axis is tilted, G may be less in some rows: the first plus the second times up / inwards.
     * Otherwise zeros. */
    float row_overlap_rad[2];
    float wide_side; /* 1 or -1: the sign of the fan angle on the wide side */

    int extension_columns[2]; /* room to extend a truncated row, before its first and after its last column */
    float sample_radius;      /* the object's radius over the orbit's; 0 if it is not known */
    int transform_length;     /* of the padded row */
    struct span kept_columns; /* the filtered columns that voxels sample; they may lie beyond the detector */
};

/* Weighted values are scaled so that the largest line integral becomes this. The ramp at most halves it, so
 * half floats (up to 65504) cannot overflow, and nothing that matters becomes subnormal. */
static const double STORED_LIMIT = 16384;

/* What the weighting needs to know of one view. */
struct view_weights {
    /* The ray to (column, row) from the middle is ray[i][0] column + ray[i][1] row + ray[i][2], in the view's
     * frame: along the source's path, towards the axis, and up. */
    float ray[3][3];
    /* A pitched detector's rows come closer to the source by this share for each unit of `up`. */
    float lean;
    float scale;               /* the view's factor in FDK's formula; 0 for NO_VIEW */
    float flux;                /* the attenuation of air, which the source's drift moves off 0 */
    float position_rad;        /* from the start of a short scan */
    struct row_box column_box; /* after the ramp, for voxels that are oblong across the axis */
};

/* A view's projection matrix. It maps (x, y, z, 1), in voxels from the volume's middle, to (column w, row w,
 * w), in filtered pixels from the detector's middle. It is scaled so that FDK's distance weight is 1 /
 * w^2, or Katsevich's 1 / w. */
struct view_matrix {
    float rows[3][4];
};

/* The matrix whose w is `scale` times a point's depth (geometry/pose.h). */
struct view_matrix view_matrix_of(const struct pose *pose, const struct grid *grid, double scale);

/* For Katsevich's formula (methods/fdk/katsevich.c). The lines lie evenly about psi = 0. */
struct kappa_lines {
    int count; /* 0 for the other formulas */
    float step_rad;
    struct span columns; /* of the detector, with those of the extension and the kept ones */
};

/* What that formula needs to know of a view and the one before. Heights are in units of the climb per radian.
 */
struct helix_view {
    float step_rad;     /* from the previous view */
    float scale;        /* 0 for the first view, and for NO_VIEW */
    float climb;        /* per radian, over the orbit's radius */
    float feather;      /* of the window's edges */
    float chords[2][3]; /* the climb to the previous and to the next turn, as a polynomial in the fan angle */
    float to_pixel[3][2];    /* the inverse of the weights' `ray`, without its last column */
    float to_previous[3][3]; /* a homography of pixels from the middle */
    bool is_rigid;           /* that is the identity */
};

/* What is resampled onto a virtual detector, which the other parameters then describe. Nothing here is owned.
 */
struct real_detector {
    const struct pose *poses, *virtual_poses; /* NULL if there is no virtual detector */
    struct row_parameters row;                /* only the members up to `repair` */
    const struct pixel_gain *gains;
    const float *flux;
};

struct parameters {
    struct row_parameters row;
    const struct pixel_gain *gains; /* for each pixel, or NULL; not owned */
    float *spectrum;                /* the ramp filter's transform_length gains */
    struct taps *column_taps;       /* if resampled: down each of the image's columns, before the ramp */

    struct texel_layout layout;
    struct view_weights *weights; /* in the packed order */
    struct view_matrix *matrices; /* in the packed order */

    struct real_detector real_detector;
    struct height_weights heights;
    struct kappa_lines lines;
    struct helix_view *helix_views; /* with kappa lines; the packed order is then the views' own */
    struct field_shape cone_field;
    /* For measuring that field: a shallow copy of the orbit, and whether the sample lies inside the rows. */
    struct orbit orbit;
    bool has_whole_rows;

    struct grid grid;
    struct mask mask;
    struct encoding encoding;
};

void parameters_free(struct parameters *parameters);

static inline bool parameters_extends_rows(const struct row_parameters *row)
{
    return row->extension_columns[0] > 0 || row->extension_columns[1] > 0;
}

static inline int parameters_view_count(const struct parameters *parameters)
{
    return parameters->layout.view_count;
}

/* As it is downloaded and written. */
static inline uint64_t parameters_slice_bytes(const struct parameters *parameters)
{
    return encoding_slice_bytes(&parameters->encoding, &parameters->grid);
}

static inline uint64_t parameters_raw_row_bytes(const struct parameters *parameters)
{
    return (uint64_t)parameters->row.columns * sample_bytes(parameters->row.type);
}

#endif
