/* What holds for every format. Other programs' readers judge the files in tests/crosscheck. */
#include "io/volume/reader.h"
#include "io/volume/volume.h"
#include "tests/io/fixtures.h"

#include <ftw.h>
#include <malloc.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct form {
    const char *path;
    bool compress;
    const char *data_path; /* a file that holds voxels of slice 1, if `path` is not one */
} forms[] = {
    {"v.tif", false, NULL},
    {"v.tif", true, NULL},
    {"v/", false, "v/slice_00001.tif"},
    {"v/", true, "v/slice_00001.tif"},
    {"v.nrrd", false, NULL},
    {"v.nrrd", true, NULL},
    {"v.mha", false, NULL},
    {"v.mha", true, NULL},
    {"v.nii", false, NULL},
    {"v.nii.gz", true, NULL},
    {"v.vgi", false, "v.vol"},
    {"v.ome.zarr", false, "v.ome.zarr/0/1/0/0"},
    {"v.ome.zarr/", true, "v.ome.zarr/0/1/0/0"},
};

static const struct encoding encodings[] = {{VOXEL_FLOAT32, 0, {0, 0}},
                                            {VOXEL_UINT16, 0, {-0.024, 0.0715}},
                                            {VOXEL_UINT8, 0, {-0.01, 0.09}},
                                            {VOXEL_INT16, 0, {-0.01, 0.09}},
                                            {VOXEL_INT16, 0.0193, {-32768, 32767}}};

static struct volume_target target_of(struct form form, struct encoding encoding)
{
    return (struct volume_target){
        form.path, {{37, 21, 5}, {0.2, 0.3, 0.5}, .center_mm = {5, -3, 2}}, true, encoding, form.compress};
}

/* Odd slices are noise that cannot shrink, and even ones shrink well. */
static unsigned char *voxels_of(const struct volume_target *target, uint64_t seed)
{
    const size_t slice_voxels = grid_slice_voxels(&target->grid), count = slice_voxels * target->grid.size[2];
    void *voxels = allocate_zeroed(count, sizeof(float));
    for (size_t i = 0; i < count; i++) {
        const double fraction = i / slice_voxels % 2 || i % 16 == 0 ? random_fraction(&seed) : 0.5;
        if (target->encoding.type == VOXEL_FLOAT32)
            ((float *)voxels)[i] = (float)(fraction - 0.3);
        else if (target->encoding.type != VOXEL_UINT8)
            ((uint16_t *)voxels)[i] = (uint16_t)(fraction * 65536);
        else
            ((uint8_t *)voxels)[i] = (uint8_t)(fraction * 256);
    }
    return voxels;
}

struct filling {
    const struct volume_target *target;
    struct volume_writer *writer;
    const unsigned char *voxels;
};

static bool fill_from_the_end(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct filling *filling = context;
    const struct volume_target *target = filling->target;
    const int slice = target->grid.size[2] - 1 - index;
    return volume_write(filling->writer, (struct span){slice, 1},
                        filling->voxels + slice * encoding_slice_bytes(&target->encoding, &target->grid),
                        error);
}

static struct volume_writer *filled(const struct volume_target *target, uint64_t seed)
{
    struct volume_writer *writer = NULL;
    struct error error;
    unsigned char *voxels = voxels_of(target, seed);
    assert_ok(volume_create(target, &writer, &error) &&
                  volume_write(writer, (struct span){0, target->grid.size[2]}, voxels, &error),
              &error);
    free(voxels);
    return writer;
}

static void save(const struct volume_target *target, uint64_t seed)
{
    struct error error;
    assert_ok(volume_finish(filled(target, seed), NULL, &error), &error);
}

/* From four threads, over what `writer` may hold already. */
static void finish_in_disorder(const struct volume_target *target, struct volume_writer *writer,
                               uint64_t seed)
{
    unsigned char *voxels = voxels_of(target, seed);
    struct pool *pool = NULL;
    struct error error;
    assert_ok(pool_create(4, &pool, &error) &&
                  pool_run(pool, fill_from_the_end, &(struct filling){target, writer, voxels},
                           target->grid.size[2], &error) &&
                  volume_finish(writer, pool, &error),
              &error);
    pool_destroy(pool);
    free(voxels);
}

static void check_facts(const struct volume_target *target, const struct volume_facts *facts)
{
    require(facts->is_ours && facts->has_spacing && facts->has_origin && !facts->is_skewed &&
                !grid_is_turned(&facts->grid),
            "%s", target->path);
    for (int axis = 0; axis < 3; axis++) {
        assert_int_equal(facts->grid.size[axis], target->grid.size[axis]);
        assert_near(facts->grid.voxel_mm[axis], target->grid.voxel_mm[axis], 1e-7);
        assert_near(facts->grid.center_mm[axis], target->grid.center_mm[axis], 1e-4);
    }
    assert_int_equal(facts->encoding.type, target->encoding.type);
    assert_true(facts->encoding.water_per_mm == target->encoding.water_per_mm);
    for (int end = 0; end < 2; end++)
        assert_near(facts->encoding.range[end], target->encoding.range[end],
                    1e-6 * fabs(target->encoding.range[end]));
}

/* Reads the last slice first, so that a stream must go back. */
static void check_volume(const struct volume_target *target, uint64_t seed)
{
    const int slices = target->grid.size[2];
    const size_t slice_voxels = grid_slice_voxels(&target->grid), count = slice_voxels * slices;
    float *values = allocate_zeroed(count, sizeof *values);
    struct volume_reader *reader = NULL;
    struct error error;
    assert_ok(volume_reader_open(target->path, &reader, &error), &error);
    check_facts(target, volume_reader_facts(reader));
    assert_ok(
        volume_reader_read(reader, (struct span){slices - 1, 1}, values + count - slice_voxels, &error) &&
            volume_reader_read(reader, (struct span){0, slices - 1}, values, &error),
        &error);
    volume_reader_close(reader);

    unsigned char *voxels = voxels_of(target, seed);
    const double tolerance = 2e-7 * (target->encoding.range[1] - target->encoding.range[0]);
    for (size_t i = 0; i < count; i++)
        require(fabs(values[i] - encoding_value_at(&target->encoding, voxels, i)) <= tolerance,
                "%s: voxel %zu is wrong", target->path, i);
    free(voxels);
    free(values);
}

/* nftw() has no context. */
static uint64_t counted_bytes;

static int count_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path, (void)place;
    counted_bytes += kind == FTW_F ? (uint64_t)status->st_size : 0;
    return 0;
}

/* Under the working folder. */
static uint64_t bytes_of_files(void)
{
    counted_bytes = 0;
    assert_int_equal(nftw(".", count_file, 8, FTW_PHYS), 0);
    return counted_bytes;
}

static void the_bytes_do_not_depend_on_the_order_and_read_back(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(forms); i++)
        for (int j = 0; j < COUNT_OF(encodings); j++) {
            const struct volume_target target = target_of(forms[i], encodings[j]);
            struct disk_space space;
            struct error error;
            assert_ok(volume_check(&target, &space, &error), &error);
            save(&target, 1);
            const uint64_t in_order = fingerprint("."), bytes = bytes_of_files();
            assert_true(bytes <= space.needed_bytes);
            finish_in_disorder(&target, filled(&target, 2), 1);
            require(fingerprint(".") == in_order, "%s depends on the order", target.path);
            check_volume(&target, 1);
            empty_folder(".");
        }
}

static void thin_and_wide_volumes_read_back(void **state)
{
    (void)state;
    static const int sizes[][3] = {{1, 1, 1}, {1031, 3, 2}, {2, 2051, 1}};
    for (int i = 0; i < COUNT_OF(forms); i++)
        for (int j = 0; j < COUNT_OF(sizes); j++) {
            struct volume_target target = target_of(forms[i], encodings[j]);
            memcpy(target.grid.size, sizes[j], sizeof sizes[j]);
            save(&target, 1);
            check_volume(&target, 1);
            empty_folder(".");
        }
}

/* Slices of noise that are longer than the buffers for deflating and moving them. */
static void compression_shrinks_what_it_can_and_survives_noise(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        struct volume_target target = target_of(forms[i], encodings[1]);
        if (!target.compress)
            continue;
        target.grid = (struct grid){{600, 500, 3}, {1, 1, 1}, .center_mm = {0}};
        save(&target, 1);
        check_volume(&target, 1);
        assert_true(bytes_of_files() < 0.7 * 600 * 500 * 3 * sizeof(uint16_t));
        empty_folder(".");
    }
}

static void the_old_result_outlives_a_full_disk(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        struct volume_target target = target_of(forms[i], encodings[0]);
        struct error error;
        save(&target, 1);
        const uint64_t checksum = fingerprint(".");

        struct volume_writer *writer = filled(&target, 2);
        unsigned char *voxels = voxels_of(&target, 2);
        limit_file_size(100);
        bool ok = volume_write(writer, (struct span){0, 2}, voxels, &error);
        limit_file_size(0);
        free(voxels);
        assert_error(ok, &error, ERROR_FAILED, "the limit on a file's size");
        assert_error(volume_finish(writer, NULL, &error), &error, ERROR_FAILED, "never written");

        /* A folder of slices has nothing left to write at the end. */
        if (strcmp(target.path, "v/") != 0) {
            writer = filled(&target, 2);
            limit_file_size(100);
            ok = volume_finish(writer, NULL, &error);
            limit_file_size(0);
            assert_error(ok, &error, ERROR_FAILED, "the limit on a file's size");
        }
        target.overwrite = false;
        assert_error(volume_create(&target, &writer, &error), &error, ERROR_REFUSED, "--overwrite");
        require(fingerprint(".") == checksum && !count_matches("*.partial"), "%s changed", target.path);
        empty_folder(".");
    }
}

static bool reads_whole(const struct volume_target *target, struct error *error)
{
    float *values = allocate_zeroed(grid_slice_voxels(&target->grid) * target->grid.size[2], sizeof *values);
    struct volume_reader *reader = NULL;
    const bool ok = volume_reader_open(target->path, &reader, error) &&
                    volume_reader_read(reader, (struct span){0, target->grid.size[2]}, values, error);
    volume_reader_close(reader);
    free(values);
    return ok;
}

static void flip_bit(const char *path, long offset)
{
    FILE *file = fopen(path, "r+b");
    require(file && fseek(file, offset, SEEK_SET) == 0, "cannot open %s", path);
    const int byte = fgetc(file);
    assert_true(fseek(file, offset, SEEK_SET) == 0 && fputc(byte ^ 1, file) != EOF);
    assert_int_equal(fclose(file), 0);
}

static void cut_and_damaged_volumes_are_refused(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        const struct volume_target target = target_of(forms[i], encodings[0]);
        const char *path = forms[i].data_path ? forms[i].data_path : target.path;
        struct error error;
        save(&target, 1);
        const long bytes = (long)size_of_file(path);
        if (target.compress && !strstr(path, ".tif")) { /* libtiff need not look at a strip's checksum */
            flip_bit(path, bytes - 1);
            assert_error(reads_whole(&target, &error), &error, ERROR_REFUSED, "damaged");
        }
        for (long length = bytes - 100; length >= 0; length -= bytes / 5) {
            assert_int_equal(truncate(path, length), 0);
            assert_error(reads_whole(&target, &error), &error, ERROR_REFUSED, path);
        }
        assert_int_equal(unlink(path), 0);
        assert_false(reads_whole(&target, &error));
        empty_folder(".");
    }
}

static void a_vgi_and_its_vol_go_together(void **state)
{
    (void)state;
    struct volume_target target = target_of((struct form){.path = "a <&\"'> \xC3\xA9.VGI"}, encodings[1]);
    target.overwrite = false;
    struct volume_writer *writer = filled(&target, 1);
    struct error error;
    assert_false(count_matches("*.vol") || count_matches("*.VGI"));
    write_text("a <&\"'> \xC3\xA9.vol", "mine");
    assert_error(volume_finish(writer, NULL, &error), &error, ERROR_FAILED, ".vol exists already");
    assert_error(volume_create(&target, &writer, &error), &error, ERROR_REFUSED, ".vol exists already");
    assert_int_equal(bytes_of_files(), 4);
    target.overwrite = true;
    save(&target, 1);
    check_volume(&target, 1);

    assert_int_equal(mkdir("disk", 0700) || symlink("disk/real.vgi", "link.vgi"), 0);
    target.path = "link.vgi";
    save(&target, 2);
    check_volume(&target, 2);
    assert_true(file_exists("disk/real.vol"));
}

static void replacing_a_zarr_keeps_the_users_files(void **state)
{
    (void)state;
    struct volume_target target = target_of((struct form){.path = "v.ome.zarr"}, encodings[2]);
    save(&target, 1);
    assert_int_equal(mkdir("v.ome.zarr/labels", 0700) || mkdir("elsewhere", 0700) ||
                         mkdir("elsewhere/0", 0700) || symlink("../../elsewhere", "v.ome.zarr/0/7"),
                     0);
    static const char *const kept[] = {"v.ome.zarr/labels/.zattrs", "v.ome.zarr/0/4/0/notes",
                                       "v.ome.zarr/0/7/0/0"};
    for (int i = 0; i < COUNT_OF(kept); i++)
        write_text(kept[i], "mine");
    target.grid.size[2] = 2;
    save(&target, 2);
    check_volume(&target, 2);
    for (int i = 0; i < COUNT_OF(kept); i++)
        require(file_exists(kept[i]), "%s is gone", kept[i]);
    assert_false(file_exists("v.ome.zarr/0/4/0/0") || file_exists("v.ome.zarr/0/3") ||
                 count_matches("*.partial"));
}

static void what_a_format_cannot_do_is_refused(void **state)
{
    (void)state;
    struct disk_space space;
    struct error error;
    struct volume_target target = target_of((struct form){"v.nii", true, NULL}, encodings[0]);
    assert_error(volume_check(&target, &space, &error), &error, ERROR_REFUSED, "end it with .nii.gz");
    target.path = "v.vgi";
    assert_error(volume_check(&target, &space, &error), &error, ERROR_REFUSED, "use .tif or .nrrd");
    target.path = "v.nii.gz";
    target.grid.size[1] = 32767;
    assert_ok(volume_check(&target, &space, &error), &error);
    target.grid.size[1]++;
    assert_error(volume_check(&target, &space, &error), &error, ERROR_REFUSED, "32768 along y");

    write_text("later.nrrd",
               "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 1 1 1\nencoding: raw\nfdkrecon:=2\n\nx");
    target.path = "later.nrrd";
    assert_error(reads_whole(&target, &error), &error, ERROR_REFUSED, "version 2");
}

/* Here the writer may choose mappings, which test_shared_output.c forces. */
static void threads_share_a_file_in_memory(void **state)
{
    (void)state;
    char folder[] = "/dev/shm/fdkrecon-test-XXXXXX", back[4096];
    if (!getcwd(back, sizeof back) || !mkdtemp(folder))
        skip();
    assert_int_equal(chdir(folder), 0);
    for (int is_compressed = 0; is_compressed < 2; is_compressed++) {
        struct volume_target target = target_of((struct form){"v.nrrd", is_compressed, NULL}, encodings[0]);
        target.grid = (struct grid){{701, 599, 16}, {1, 1, 1}, .center_mm = {0}};
        struct volume_writer *writer = NULL;
        struct error error;
        assert_ok(volume_create(&target, &writer, &error), &error);
        finish_in_disorder(&target, writer, 1);
        check_volume(&target, 1);
        assert_int_equal(unlink(target.path), 0);
    }
    assert_int_equal(chdir(back) || rmdir(folder), 0);
}

struct gauge {
    const struct volume_target *target;
    const unsigned char *voxels;
    atomic_bool is_done;
    size_t most_bytes;
};

static size_t allocated_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static bool write_or_watch(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    struct gauge *gauge = context;
    if (index == 0) {
        for (; !gauge->is_done; usleep(100))
            gauge->most_bytes = size_max(gauge->most_bytes, allocated_bytes());
        return true;
    }
    struct volume_writer *writer = NULL;
    const bool ok =
        volume_create(gauge->target, &writer, error) &&
        volume_write(writer, (struct span){0, gauge->target->grid.size[2]}, gauge->voxels, error) &&
        volume_finish(writer, NULL, error);
    gauge->is_done = true;
    return ok;
}

static void writing_stays_within_the_memory_that_it_states(void **state)
{
    (void)state;
    if (!CAN_MEASURE)
        skip();
    const size_t paths_and_threads_bytes = 64 << 10;
    for (int i = 0; i < COUNT_OF(forms); i++) {
        struct volume_target target = target_of(forms[i], encodings[0]);
        target.grid = (struct grid){{1100, 500, 2}, {1, 1, 1}, .center_mm = {0}};
        unsigned char *voxels = voxels_of(&target, 1);
        struct gauge gauge = {&target, voxels, false, 0};
        struct error error;
        const size_t allowed_bytes =
            allocated_bytes() + volume_memory_bytes(&target, 1) + paths_and_threads_bytes;
        assert_ok(run_side_by_side(write_or_watch, &gauge, 2, &error), &error);
        require(gauge.most_bytes <= allowed_bytes, "%s took %zu bytes too many", target.path,
                gauge.most_bytes - allowed_bytes);
        free(voxels);
        empty_folder(".");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_bytes_do_not_depend_on_the_order_and_read_back),
        scratch_test(thin_and_wide_volumes_read_back),
        scratch_test(compression_shrinks_what_it_can_and_survives_noise),
        scratch_test(the_old_result_outlives_a_full_disk),
        scratch_test(cut_and_damaged_volumes_are_refused),
        scratch_test(a_vgi_and_its_vol_go_together),
        scratch_test(replacing_a_zarr_keeps_the_users_files),
        scratch_test(what_a_format_cannot_do_is_refused),
        scratch_test(threads_share_a_file_in_memory),
        scratch_test(writing_stays_within_the_memory_that_it_states),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
