/* NIfTI-1 in one file, plain or gzipped. Its world is RAS and ours counts as LPS, so x and y change sign. */
#include "io/volume/voxel_array.h"

#include <math.h>
#include <string.h>

/* The members bear the standard's names. */
struct nifti_header {
    int32_t sizeof_hdr;
    char unused[36];
    int16_t dim[8];
    float intent_p[3];
    int16_t intent_code, datatype, bitpix, slice_start;
    float pixdim[8], vox_offset, scl_slope, scl_inter;
    int16_t slice_end;
    char slice_code, xyzt_units;
    float cal_max, cal_min, slice_duration, toffset;
    int32_t glmax, glmin;
    char descrip[80], aux_file[24];
    int16_t qform_code, sform_code;
    float quatern[3], qoffset[3], srow[3][4];
    char intent_name[16], magic[4], extension[4];
};

enum {
    STANDARD_BYTES = 348,
    SCANNER_FRAME = 1,
    UNITS_METRE = 1,
    UNITS_MM = 2,
    UNITS_MICRON = 3,
    UNITS_MASK = 7
};
_Static_assert(sizeof(struct nifti_header) == STANDARD_BYTES + 4, "the header must have no padding");

static const double RAS_SIGNS[3] = {-1, -1, 1};

static const struct {
    int16_t code;
    struct stored_type type;
} types[] = {
    [VOXEL_FLOAT32] = {16, {NUMBER_FLOAT, 32}},
    [VOXEL_UINT16] = {512, {NUMBER_UNSIGNED, 16}},
    [VOXEL_UINT8] = {2, {NUMBER_UNSIGNED, 8}},
    [VOXEL_INT16] = {4, {NUMBER_SIGNED, 16}},
    {8, {NUMBER_SIGNED, 32}},
    {64, {NUMBER_FLOAT, 64}},
};

/* The last three components of the rotation's unit quaternion, whose first is not negative. The rotation's
 * elements give four times the product of any two components. The row of those with the largest diagonal
 * element divides best. */
static void find_quaternion(const struct grid_frame *frame, float quaternion[3])
{
    double rotation[3][3], products[4][4];
    for (int i = 0; i < 9; i++)
        rotation[i / 3][i % 3] = RAS_SIGNS[i / 3] * frame->axes[i % 3][i / 3];
    products[0][0] = 1 + rotation[0][0] + rotation[1][1] + rotation[2][2];
    int best = 0;
    for (int i = 0; i < 3; i++) {
        const int j = (i + 1) % 3, k = (i + 2) % 3;
        products[0][i + 1] = products[i + 1][0] = rotation[k][j] - rotation[j][k];
        products[j + 1][k + 1] = products[k + 1][j + 1] = rotation[k][j] + rotation[j][k];
        products[i + 1][i + 1] = 1 + rotation[i][i] - rotation[j][j] - rotation[k][k];
        best = products[i + 1][i + 1] > products[best][best] ? i + 1 : best;
    }
    const double divisor = (products[best][0] < 0 ? -2 : 2) * sqrt(products[best][best]);
    for (int i = 0; i < 3; i++)
        quaternion[i] = (float)(products[best][i + 1] / divisor + 0.0);
}

static void compose(const struct volume_draft *draft, uint64_t stream_bytes, struct header *header)
{
    (void)stream_bytes;
    const struct volume_target *target = &draft->target;
    const struct grid *grid = &target->grid;
    const struct encoding *encoding = &target->encoding;
    struct nifti_header nifti = {
        .sizeof_hdr = STANDARD_BYTES,
        .dim = {3, 1, 1, 1, 1, 1, 1, 1},
        .datatype = types[encoding->type].code,
        .bitpix = (int16_t)types[encoding->type].type.bits,
        .pixdim = {1},
        .vox_offset = sizeof nifti,
        .scl_slope = (float)encoding_slope(encoding),
        .scl_inter = (float)encoding_intercept(encoding),
        .xyzt_units = UNITS_MM,
        .cal_min = (float)encoding_value_of_number(encoding, draft->display_range[0]),
        .cal_max = (float)encoding_value_of_number(encoding, draft->display_range[1]),
        .qform_code = SCANNER_FRAME,
        .sform_code = SCANNER_FRAME,
        .magic = "n+1",
    };
    const struct grid_frame frame = grid_frame_of(grid);
    find_quaternion(&frame, nifti.quatern);
    for (int axis = 0; axis < 3; axis++) {
        nifti.dim[axis + 1] = (int16_t)grid->size[axis];
        nifti.pixdim[axis + 1] = (float)grid->voxel_mm[axis];
        for (int own = 0; own < 3; own++)
            nifti.srow[axis][own] = (float)(RAS_SIGNS[axis] * frame.steps_mm[own][axis] + 0.0);
        nifti.srow[axis][3] = nifti.qoffset[axis] = (float)(RAS_SIGNS[axis] * frame.origin_mm[axis]);
    }
    /* The description has no room for the range, which the slope and the intercept give. */
    struct header notes = {0};
    notes_add(&notes, "=", &(struct encoding){.water_per_mm = encoding->water_per_mm});
    text_append(nifti.descrip, sizeof nifti.descrip, "%s", notes_on_one_line(&notes));
    memcpy(header->text, &nifti, sizeof nifti);
    header->bytes = sizeof nifti;
}

static bool check_size(const struct volume_target *target, struct error *error)
{
    for (int axis = 0; axis < 3; axis++)
        if (target->grid.size[axis] > INT16_MAX)
            return REFUSE(error,
                          "%s: NIfTI holds at most %d voxels a side, and there are %d along %c; use .nrrd",
                          target->path, INT16_MAX, target->grid.size[axis], "xyz"[axis]);
    return true;
}

static bool check_plain(const struct volume_target *target, struct error *error)
{
    return (!target->compress ||
            REFUSE(
                error,
                "%s: readers take a .nii as uncompressed; end it with .nii.gz, or turn output.compress off",
                target->path)) &&
           check_size(target, error);
}

static const struct array_style style = {STREAM_GZIP_WITH_HEADER, compose, true};

/* The first three columns are the steps along the array's axes, and the last is the origin. */
static void affine_of_quaternion(const struct nifti_header *nifti, double affine[3][4])
{
    const double b = nifti->quatern[0], c = nifti->quatern[1], d = nifti->quatern[2];
    const double a = sqrt(fmax(0, 1 - b * b - c * c - d * d));
    const double rotation[3][3] = {{1 - 2 * (c * c + d * d), 2 * (b * c - a * d), 2 * (b * d + a * c)},
                                   {2 * (b * c + a * d), 1 - 2 * (b * b + d * d), 2 * (c * d - a * b)},
                                   {2 * (b * d - a * c), 2 * (c * d + a * b), 1 - 2 * (b * b + c * c)}};
    for (int i = 0; i < 3; i++) {
        for (int axis = 0; axis < 3; axis++)
            affine[i][axis] =
                rotation[i][axis] * nifti->pixdim[axis + 1] * (axis == 2 && nifti->pixdim[0] < 0 ? -1 : 1);
        affine[i][3] = nifti->qoffset[i];
    }
}

static void read_placement(const struct nifti_header *nifti, struct volume_facts *facts)
{
    const int units = nifti->xyzt_units & UNITS_MASK;
    const double unit_mm = units == UNITS_METRE ? 1e3 : units == UNITS_MICRON ? 1e-3 : 1;
    if (nifti->sform_code <= 0 && nifti->qform_code <= 0) {
        const float *size = nifti->pixdim + 1;
        facts_set_spacing(facts, (double[]){unit_mm * size[0], unit_mm * size[1], unit_mm * size[2]}, NULL);
        return;
    }
    double affine[3][4], steps_mm[3][3], origin_mm[3];
    affine_of_quaternion(nifti, affine);
    for (int i = 0; i < 3; i++)
        for (int column = 0; column < 4; column++) {
            const double value = nifti->sform_code > 0 ? nifti->srow[i][column] : affine[i][column];
            *(column < 3 ? &steps_mm[column][i] : &origin_mm[i]) = RAS_SIGNS[i] * unit_mm * value;
        }
    facts_set_steps(facts, steps_mm, origin_mm);
}

static bool find_type(int code, struct stored_type *type)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i].code == code) {
            *type = types[i].type;
            return true;
        }
    return false;
}

static bool is_one_volume(const struct nifti_header *nifti)
{
    bool ok = nifti->dim[0] >= 3 && nifti->dim[0] < COUNT_OF(nifti->dim);
    for (int axis = 4; ok && axis <= nifti->dim[0]; axis++)
        ok = nifti->dim[axis] == 1;
    return ok;
}

static bool index_file(const char *path, struct volume_facts *facts, struct page_list *slices,
                       struct error *error)
{
    struct nifti_header nifti;
    struct pixel_array layout = {.is_big_endian = HOST_IS_BIG_ENDIAN};
    if (!array_read_start(path, &nifti, sizeof nifti, &layout.is_compressed, error))
        return false;
    if (nifti.sizeof_hdr != STANDARD_BYTES || memcmp(nifti.magic, "n+1", sizeof nifti.magic) != 0 ||
        !(nifti.vox_offset >= sizeof nifti && nifti.vox_offset <= 0x1p30))
        return REFUSE(error,
                      "%s does not start with a NIfTI-1 header in this machine's byte order; export it again",
                      path);
    if (!is_one_volume(&nifti) || !find_type(nifti.datatype, &layout.type))
        return REFUSE(
            error,
            "%s is a kind of NIfTI that cannot be read; export it with three dimensions, as float32, "
            "float64, int32, int16, uint16 or uint8",
            path);
    *(layout.is_compressed ? &layout.skipped_bytes : &layout.offset) = (uint64_t)nifti.vox_offset;
    if (!facts_set_size(facts, path, (double[]){nifti.dim[1], nifti.dim[2], nifti.dim[3]}, error))
        return false;
    facts_set_type(facts, layout.type);
    if (nifti.scl_slope != 0 && isfinite(nifti.scl_slope) && isfinite(nifti.scl_inter))
        facts_set_scale(facts, nifti.scl_slope, nifti.scl_inter);
    read_placement(&nifti, facts);

    char notes[sizeof nifti.descrip + 1] = "";
    memcpy(notes, nifti.descrip, sizeof nifti.descrip);
    return notes_read_one_line(path, notes, facts, error) &&
           array_index(path, path, layout, facts, slices, error);
}

const struct volume_format nifti_format = {
    .name = "NIfTI",
    .endings = {".nii"},
    .carries_scale = true,
    .check = check_plain,
    WRITTEN_AS_ARRAY(style),
    .index = index_file,
};

const struct volume_format nifti_gzip_format = {
    .name = "NIfTI",
    .endings = {".nii.gz"},
    .is_always_compressed = true,
    .carries_scale = true,
    .check = check_size,
    WRITTEN_AS_ARRAY(style),
    .index = index_file,
};
