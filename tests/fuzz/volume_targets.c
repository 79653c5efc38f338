/* The formats that hold volumes only, with the notes in their headers. */
#include "io/volume/reader.h"
#include "io/volume/volume.h"
#include "tests/fuzz/target.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 3, ROWS = 2, SLICES = 2, MOST_SLICE_VOXELS = 1 << 16 };

void write_volume(const char *path, int variant)
{
    static const struct encoding ENCODINGS[VOLUME_VARIANTS] = {
        {VOXEL_FLOAT32, 0, {0, 0}},
        {VOXEL_FLOAT32, 0, {0, 0}},
        {VOXEL_INT16, 0.02, {-32768, 32767}},
        {VOXEL_UINT8, 0, {0, 0.05}},
    };
    const struct volume_target target = {
        path,
        {.size = {COLUMNS, ROWS, SLICES}, .voxel_mm = {0.2, 0.3, 0.5}, .center_mm = {1, -2, 3}},
        .overwrite = true,
        .encoding = ENCODINGS[variant],
        .compress = variant % 2};
    const float voxels[COLUMNS * ROWS * SLICES] = {0};
    struct volume_writer *writer = NULL;
    struct error error;
    assert_ok(volume_create(&target, &writer, &error) &&
                  volume_write(writer, (struct span){0, SLICES}, voxels, &error) &&
                  volume_finish(writer, NULL, &error),
              &error);
}

static void check_facts(const struct volume_facts *facts)
{
    const struct grid *grid = &facts->grid;
    for (int axis = 0; axis < 3; axis++)
        require(grid->size[axis] > 0 && grid->voxel_mm[axis] > 0 && isfinite(grid->voxel_mm[axis]) &&
                    isfinite(grid->center_mm[axis]),
                "axis %d has %d voxels of %g mm about %g mm", axis, grid->size[axis], grid->voxel_mm[axis],
                grid->center_mm[axis]);
    require(isfinite(facts->slope) && isfinite(facts->intercept) && isfinite(facts->encoding.water_per_mm),
            "values are %g + %g n, and water is %g", facts->intercept, facts->slope,
            facts->encoding.water_per_mm);
}

bool parse_volume(const char *path, struct error *error)
{
    struct volume_reader *reader = NULL;
    if (!volume_reader_open(path, &reader, error))
        return false;
    const struct volume_facts *facts = volume_reader_facts(reader);
    check_facts(facts);
    bool ok = true;
    if (grid_slice_voxels(&facts->grid) <= MOST_SLICE_VOXELS) {
        float *values = allocate_zeroed(grid_slice_voxels(&facts->grid), sizeof *values);
        ok = volume_reader_read(reader, (struct span){facts->grid.size[2] - 1, 1}, values, error) &&
             volume_reader_read(reader, (struct span){0, 1}, values, error);
        free(values);
    }
    volume_reader_close(reader);
    return ok;
}

static bool parse_first_file(const struct fuzz_target *target, struct error *error)
{
    return parse_volume(target->files[0], error);
}

static void keep_variants(struct seeds *seeds, const char *path, bool has_compressed)
{
    for (int variant = 0; variant < VOLUME_VARIANTS; variant += has_compressed ? 1 : 2) {
        write_volume(path, variant);
        seeds_keep(seeds);
    }
}

static void seed_nrrd(struct seeds *seeds)
{
    keep_variants(seeds, "v.nrrd", true);
    seeds_keep_text(seeds, "NRRD0001\r\ntype: short\r\ndimension: 3\r\nsizes: 2 1 2\r\nspacings: 1 2 3\r\n"
                           "byte skip: 0\r\nendian: big\r\nencoding: raw\r\n\r\n01234567");
}

static void seed_nifti(struct seeds *seeds)
{
    keep_variants(seeds, "v.nii", false);
    write_volume("v.nii.gz", 2);
    require(rename("v.nii.gz", "v.nii") == 0, "cannot rename the volume");
    seeds_keep(seeds);
}

static void seed_vgi(struct seeds *seeds)
{
    keep_variants(seeds, "v.vgi", false);
}

#define ZARR "v.ome.zarr"

static void seed_zarr(struct seeds *seeds)
{
    for (int variant = 1; variant < VOLUME_VARIANTS; variant++) {
        write_volume("made.ome.zarr", variant);
        require(rename("made.ome.zarr/.zattrs", ZARR "/.zattrs") == 0 &&
                    rename("made.ome.zarr/0/.zarray", ZARR "/0/.zarray") == 0 &&
                    rename("made.ome.zarr/0/0/0/0", ZARR "/0/0/0/0") == 0 &&
                    rename("made.ome.zarr/0/1/0/0", ZARR "/0/1/0/0") == 0 &&
                    rename("made.ome.zarr", (char[]){(char)('0' + variant), '\0'}) == 0,
                "cannot take the volume apart");
        seeds_keep(seeds);
    }
}

static bool parse_zarr(const struct fuzz_target *target, struct error *error)
{
    (void)target;
    return parse_volume(ZARR, error);
}

const struct fuzz_target volume_targets[] = {
    {"nrrd", {"v.nrrd"}, seed_nrrd, parse_first_file, false},
    {"nifti", {"v.nii"}, seed_nifti, parse_first_file, false},
    {"vgi", {"v.vgi", "v.vol"}, seed_vgi, parse_first_file, .may_name_files = true},
    {"zarr",
     {ZARR "/.zattrs", ZARR "/0/.zarray", ZARR "/0/0/0/0", ZARR "/0/1/0/0"},
     seed_zarr,
     parse_zarr,
     .may_name_files = true},
    {0}};
