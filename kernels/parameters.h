/* Everything that decides a voxel's value. It is made once for the whole job, and nothing in it depends on
 * how the job is cut up: that is why every split gives the same bits. */
#ifndef FDK_KERNELS_PARAMETERS_H
#define FDK_KERNELS_PARAMETERS_H

#include "core/encoding.h"
#include "core/extremes.h"
#include "core/polynomial.h"
#include "core/sample.h"
#include "geometry/lanes.h"
#include "geometry/mask.h"
#include "kernels/slab.h"

/* How rays that measure the same line share it. */
enum redundancy {
    REDUNDANCY_EVEN,   /* a full turn: one half each */
    REDUNDANCY_SHORT,  /* Parker's weights */
    REDUNDANCY_OFFSET, /* the wide side makes up for what the narrow side lacks */
};

/* Transmission is (sample - dark) * inverse_flat. An inverse_flat of 0 marks a bad pixel. Samples that are
 * attenuation already only lose their `dark`. */
struct pixel_gain {
    float dark, inverse_flat;
};

/* The corrections that act on single samples. Rings need none, since they go into the gains. */
struct pixel_repair {
    bool fills_bad_pixels, removes_zingers, corrects_hardening;
    int fill_rows;       /* how far up and down a bad pixel may look for good ones */
    float zinger_margin; /* in attenuation, for a pixel in air */
    float hardening[MOST_TERMS];
    /* A speck is replaced if its attenuation lies this far below the air's; 0 for never. */
    float above_air_margin;
    /* The margin grows with the noise where the flats are dim: its square is at least this times
     * inverse_flat. */
    float above_air_variance;
    bool keeps_black_lines; /* the sample has thin opaque parts, so only a lone black sample is a fault */
};

/* What became of a sample. Pixels that calibration found bad count as kept once they are filled. */
enum pixel_status { PIXEL_KEPT, PIXEL_FILLED, PIXEL_CLAMPED, PIXEL_ZINGER, PIXEL_STATUSES };

struct slab_counters {
    unsigned long long counts[PIXEL_STATUSES]; /* but for PIXEL_KEPT */
    unsigned long long clipped[2];             /* voxels below the output's range, and above */
    struct extremes extremes; /* of the unmasked voxels' attenuation, where they are packed */
};

static inline void counters_add(struct slab_counters *total, const struct slab_counters *part)
{
    for (int status = 0; status < PIXEL_STATUSES; status++)
        total->counts[status] += part->counts[status];
    for (int side = 0; side < 2; side++)
        total->clipped[side] += part->clipped[side];
    extremes_join(&total->extremes, part->extremes);
}

/* An interpolation: the weights of the samples that lie `first`, `first` + 1, ... places on. */
enum { TAP_COUNT = 20, OWN_TAP = TAP_COUNT / 2 - 1 };

struct taps {
    int first;
    float weights[TAP_COUNT];
};

#define STRETCH 1.5f

/* A weighted mean over the rows, or the columns, within `reach` of one; see methods/fdk/antialias.h. */
struct row_box {
    int reach; /* 0 for that one itself */
    float inner_weight, end_weight;
};

/* From raw samples to the padded rows that the ramp filters. Kernels get it by value. */
struct row_parameters {
    int columns, rows;
    enum sample_type type;

    bool takes_logarithm;
    struct pixel_gain uniform_gain; /* where there is no image of gains */
    float least_signal;             /* above the dark level; less counts as this much */
    float attenuation_limit;        /* larger magnitudes are cut, so that halves cannot overflow */
    struct pixel_repair repair;
    struct row_box box;
    int column_reach; /* the greatest of any view's column_box */

    /* Filtered rows need not be the image's; see methods/fdk/resampling.h. */
    int filtered_rows;
    struct span live_rows; /* the others are zeros */
    float row_shift;       /* to the image's row, at the middle column */
    bool is_resampled;
    struct span row_reach; /* the offsets of the image's rows that a filtered row draws on */
    bool is_stretched;     /* after the ramp, to STRETCH kept columns for each of the image's */
    float column_slope;    /* ... and moved by this many of the image's for each row from the middle */

    enum redundancy redundancy;
    float arc_rad; /* REDUNDANCY_SHORT */
    float overlap_rad,
        feather_rad;        /* REDUNDANCY_OFFSET: to the narrow edge, and the width of the fade there */
    bool is_overlap_narrow; /* only a few pixels, which needs a smoother fade */
    float wide_side;        /* 1 or -1: the sign of the fan angle on the wide side */

    int extension_columns[2]; /* room to extend a truncated row, before its first and after its last column */
    float sample_radius;      /* for that, over the orbit's; 0 if it is not known */
    int transform_length;     /* of the padded row */
    struct span kept_columns; /* of the filtered row; they may lie beyond the detector */
};

struct view_weights {
    /* The ray to (column, row) from the middle is ray[i][0] column + ray[i][1] row + ray[i][2], in the view's
     * frame: along the source's path, towards the axis, and up. */
    float ray[3][3];
    /* A pitched detector's rows come closer to the source by this share for each unit of `up`. */
    float lean;
    float scale;               /* 0 for an empty slot */
    float flux;                /* the attenuation of air, which the source's drift moves off 0 */
    float position_rad;        /* from the start of a short scan */
    struct row_box column_box; /* after the ramp, for voxels that are oblong across the axis */
};

/* Maps (x, y, z, 1), in voxels from the volume's middle, to (column w, row w, w), in filtered pixels from the
 * detector's middle. It is scaled so that a filtered sample's weight is 1 / w^2. */
struct view_matrix {
    float rows[3][4];
};

struct parameters {
    struct row_parameters row;
    const struct pixel_gain *gains; /* for each pixel, or NULL; not owned */
    float *spectrum;                /* transform_length gains */
    struct taps *column_taps;       /* if resampled: down each of the image's columns, before the ramp */

    struct lane_layout layout;
    struct view_weights *weights; /* for each slot */
    struct view_matrix *matrices; /* for each slot */

    struct grid grid;
    struct mask mask;
    struct encoding encoding;
};

void parameters_free(struct parameters *parameters);

static inline bool parameters_extends_rows(const struct row_parameters *row)
{
    return row->extension_columns[0] > 0 || row->extension_columns[1] > 0;
}

static inline int parameters_parts(const struct parameters *parameters)
{
    return parameters->layout.symmetry.is_mirrored ? 2 : 1;
}

/* The first part's computed slices, and those opposite the second's, even beyond the volume. */
static inline struct span parameters_upper_slices(const struct parameters *parameters,
                                                  const struct slab *slab)
{
    return span_hull(slab->parts[0].computed_slices,
                     span_mirrored(slab->parts[1].computed_slices, parameters->layout.mirror_sum));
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
