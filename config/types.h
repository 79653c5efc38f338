/* The structs that hold a config: every value checked, and every default filled in that does not need the
 * images. Members are named after their keys, which docs/config.md explains. */
#ifndef FDK_CONFIG_TYPES_H
#define FDK_CONFIG_TYPES_H

#include "core/encoding.h"
#include "core/finding.h"
#include "core/polynomial.h"
#include "core/ramp.h"
#include "engine/compute.h"
#include "geometry/field_of_view.h"
#include "geometry/phantom_designs.h"
#include "io/file/file_set.h"
#include "io/image/raw_layout.h"

struct cJSON;
struct import;
struct observer;

enum pixel_values { VALUES_INTENSITY, VALUES_TRANSMISSION, VALUES_ATTENUATION };

enum image_order { IMAGES_ARE_VIEWS, IMAGES_ARE_SINOGRAMS };

/* Flat fields or dark fields. */
struct field_config {
    enum { FIELD_AUTO, FIELD_LEVEL, FIELD_IMAGES } kind;
    double level;
    struct file_set images;
};

/* A list of lists, which all have as many numbers as the key's shape names. */
struct number_rows {
    double *numbers; /* NULL if there are none */
    int count;
};

struct projections_config {
    struct file_set files;
    struct field_config flats, darks;
    enum pixel_values values;
    double negative_of; /* 0: the images are no negatives */
    enum image_order order;
    bool allow_gaps;
    int count; /* 0: as many as are found */
    int rotate_deg;
    bool flip_columns, flip_rows;
    int crop[4]; /* left, top, right, bottom */
    int bin, every;
    struct number_rows leave_out;
    bool has_range, has_windows;
    int range[2]; /* the first and the last projection */
    struct {
        int count, step; /* a step of 0 stands for the count */
    } windows;
    bool has_raw;
    struct raw_layout raw;
};

/* NULL if every file must have a header. */
static inline const struct raw_layout *projections_raw_layout(const struct projections_config *projections)
{
    return projections->has_raw ? &projections->raw : NULL;
}

struct angles_config {
    enum { ANGLES_NONE, ANGLES_STEP, ANGLES_RANGE, ANGLES_LIST, ANGLES_FILE } kind;
    double start_deg, step_deg, range_deg;
    bool includes_end;
    double *list_deg;
    int count; /* of the list */
    char *path;
};

/* Evenly spaced angles, whose number is that of the projections. */
static inline bool angles_are_even(const struct angles_config *angles)
{
    return angles->kind == ANGLES_STEP || angles->kind == ANGLES_RANGE;
}

enum direction { DIRECTION_AS_GIVEN, DIRECTION_REVERSED, DIRECTION_AUTO };

/* The direction as geometry.direction spells it. */
const char *direction_word(enum direction direction);

/* Whether a number was given or is "auto". For "auto", the member holds the value to fall back on. */
enum origin { ORIGIN_GIVEN, ORIGIN_AUTO };

/* What a scanner file states for the keys that may be "auto". NaN or DIRECTION_AUTO where it states nothing.
 */
struct stated_alignment {
    double axis_offset_px, axis_tilt_deg, row_offset_px, shift_factor;
    enum direction direction;
    bool is_calibrated; /* the format's signs are confirmed, so its values are used unless the projections
                           contradict them */
};

/* The "auto" keys that the projections could not decide, so that their fallback was used. The alignment sets
 * this; it is not a key. */
struct undecided {
    bool axis_offset, axis_tilt, row_offset, direction, shift_factor;
};

enum { POSE_NUMBERS = 12 };

/* A pose or a height for each projection, either listed or in a file. */
struct view_records {
    double *numbers;
    int count;
    char *path;
};

enum beam { BEAM_CONE, BEAM_PARALLEL };

/* Either a rigid scanner with angles, or one of the two kinds of poses. */
struct geometry_config {
    struct scanner scanner; /* for a parallel beam, with the distances of PARALLEL_SOURCE_PX */
    struct angles_config angles;
    double feed_mm_per_turn;
    struct view_records heights;
    enum beam beam;
    enum direction direction;
    enum origin axis_offset_origin, axis_tilt_origin, row_offset_origin;
    bool has_heights, has_shifts;
    double *shifts_px, shift_factor;
    int shift_count;
    enum origin shift_origin;

    bool has_vectors, has_matrices; /* with matrices, scanner.pixel_mm is set too */
    struct view_records vectors, matrices;

    bool has_stated;
    struct stated_alignment stated;
    struct undecided undecided;
};

static inline bool geometry_has_poses(const struct geometry_config *geometry)
{
    return geometry->vectors.numbers || geometry->vectors.path || geometry->matrices.numbers ||
           geometry->matrices.path;
}

static inline bool geometry_seeks_alignment(const struct geometry_config *geometry)
{
    return !geometry_has_poses(geometry) &&
           (geometry->axis_offset_origin == ORIGIN_AUTO || geometry->axis_tilt_origin == ORIGIN_AUTO ||
            geometry->row_offset_origin == ORIGIN_AUTO || geometry->direction == DIRECTION_AUTO);
}

enum { GEOMETRY_TABLES = 2 };

/* Table 0 is the file of angles or poses, and table 1 that of heights. NULL if there is none. */
static inline const char *geometry_table_path(const struct geometry_config *geometry, int table)
{
    return table                    ? geometry->heights.path
           : geometry->angles.path  ? geometry->angles.path
           : geometry->vectors.path ? geometry->vectors.path
                                    : geometry->matrices.path;
}

/* An automatic correction acts only if it finds its fault in the scan, and otherwise changes nothing. */
enum correction_mode { CORRECTION_OFF, CORRECTION_ON, CORRECTION_AUTO };

struct truncation_config {
    enum correction_mode mode;
    double diameter_mm; /* 0 if not given */
};

struct corrections_config {
    struct truncation_config truncation;
    bool bad_pixels;
    struct number_rows failed_columns, failed_rows;
    struct {
        enum correction_mode mode;
        double sigmas;
    } zingers;
    struct {
        enum correction_mode mode;
        int width_px;
    } rings;
    struct {
        enum correction_mode mode;
        bool has_air;
        int air_px[4]; /* first column, first row, columns, rows */
    } flux;
    struct {
        enum correction_mode mode;
        bool has_shifts;
        struct number_rows shifts_px;
    } drift;
    struct {
        enum correction_mode mode;
        bool has_offsets;
        struct number_rows offsets_mm;
    } stack;
    struct polynomial beam_hardening;
    bool cone;
};

struct watch_config {
    double timeout_s, settle_s;
    int flat_count, dark_count; /* 0: unknown */
};

struct phantom_config {
    enum phantom_kind kind;
    struct phantom list;
};

struct simulation_config {
    struct phantom_config phantom;
    char *volume_path; /* if not NULL, it takes the phantom's place */
    int detector[2];   /* columns, rows; zero if not given */
    double photons;    /* through air, for each pixel; 0: no noise */
    int seed;
    bool has_field;
    double field_mm[3]; /* radius, bottom, top */
    char *truth_path;
};

enum figure_kind {
    FIGURE_RMS_ERROR,
    FIGURE_FLAT_ERROR,
    FIGURE_INSERT_ERROR,
    FIGURE_UNIFORMITY,
    FIGURE_NOISE,
    FIGURE_MTF_50,
    FIGURE_MTF_10,
    FIGURE_EDGE_SHIFT,
    FIGURE_MARKER_ERROR,
    FIGURE_CONE_FALLOFF,
    FIGURE_KINDS
};

struct validation_config {
    double limits[FIGURE_KINDS]; /* 0: worked out from the scan */
    char *scratch_path;
};

/* Paths have been joined to the config's folder, except those in file sets, which carry their own base
 * folder. */
struct config {
    struct projections_config projections;
    struct geometry_config geometry;
    struct corrections_config corrections;
    int method; /* its row in methods/methods.h */
    enum helix_formula helix_formula;
    struct {
        enum ramp_window window;
        double cutoff;
        bool antialias;
    } filter;
    struct volume_request volume;
    struct {
        char *path;               /* a folder keeps its final "/" */
        struct encoding encoding; /* its range is empty for "auto" */
        bool overwrite, compress, report;
    } output;
    struct compute_config compute;
    char *scratch_path; /* compute.scratch */
    struct watch_config watch;
    struct simulation_config simulation;
    struct validation_config validation;

    struct finding_set accept;

    char *scanner_path;
    struct import *import; /* what that file says; NULL if there is none */

    char *folder;
    struct cJSON *document; /* the JSON, after --set and the scanner file; owns the file sets' strings */
};

/* What the config is for, which decides the keys that are required. */
enum config_purpose { PURPOSE_RECONSTRUCT, PURPOSE_ALIGN, PURPOSE_SIMULATE };

/* Where a config comes from and what it is for. Give either `path` or `json`. */
struct config_request {
    const char *path;            /* a JSON config, a scanner file, or the folder that holds one */
    const char *json;            /* the config's text, in UTF-8; it may name a `scanner` */
    const char *folder;          /* where relative paths in `json` start; NULL for the working folder */
    const char *const *settings; /* each is "section.key=value", as --set takes it */
    int setting_count;
    enum config_purpose purpose;

    /* The caller supplies these as arrays. The keys that would name their files are then refused, and so is a
     * scanner file together with has_projections. Supplied flats and darks are FIELD_IMAGES with an empty
     * file set. */
    bool has_projections, has_flats, has_darks;

    /* The result goes into the caller's memory. output.path is then optional, and NULL if absent; and so is
     * projections.files for a simulation. */
    bool returns_arrays;
};

#endif
