#include "core/pool.h"
#include "io/volume/volume.h"
#include "tests/io/fixtures.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COLUMNS = 40, ROWS = 30, VOXELS = COLUMNS * ROWS };

static const char *const both_forms[] = {"v.tif", "v/"};

static struct volume_target target_of(const char *path, int slices, bool overwrite)
{
    return (struct volume_target){
        path, {.size = {COLUMNS, ROWS, slices}, .voxel_mm = {0.2, 0.3, 0.5}}, .overwrite = overwrite};
}

struct filling {
    struct volume_writer *writer;
    int slices, mark;
};

/* Goes from the last slice to the first. */
static bool fill_slice(void *context, int index, int thread, struct error *error)
{
    (void)thread;
    const struct filling *filling = context;
    const int slice = filling->slices - 1 - index;
    float voxels[VOXELS];
    for (int i = 0; i < VOXELS; i++)
        voxels[i] = (float)(filling->mark + slice * VOXELS + i);
    return volume_write(filling->writer, (struct span){slice, 1}, voxels, error);
}

/* Stores all slices but the first `omitted`. */
static struct volume_writer *filled(struct volume_target target, int mark, int omitted)
{
    struct filling filling = {.slices = target.grid.size[2], .mark = mark};
    struct disk_space space;
    struct error error;
    assert_ok(volume_check(&target, &space, &error) && volume_create(&target, &filling.writer, &error),
              &error);
    assert_ok(run_side_by_side(fill_slice, &filling, filling.slices - omitted, &error), &error);
    return filling.writer;
}

static void save(struct volume_target target, int mark)
{
    struct error error;
    assert_ok(volume_finish(filled(target, mark, 0), NULL, &error), &error);
}

static void check_volume(const char *path, int slices, int mark)
{
    const bool is_folder = path[strlen(path) - 1] == '/';
    char name[256];
    for (int slice = 0; slice < slices; slice++) {
        snprintf(name, sizeof name, "%sslice_%05d.tif", path, slice);
        TIFF *tiff = TIFFOpen(is_folder ? name : path, "r");
        require(tiff && TIFFSetDirectory(tiff, is_folder ? 0 : (tdir_t)slice), "%s lacks slice %d", path,
                slice);
        assert_int_equal(TIFFNumberOfDirectories(tiff), is_folder ? 1 : slices);
        assert_int_equal(TIFFScanlineSize(tiff), COLUMNS * sizeof(float));
        float *voxels = read_tiff_page(tiff);
        for (int i = 0; i < VOXELS; i++)
            require(voxels[i] == (float)(mark + slice * VOXELS + i), "%s: slice %d is wrong", path, slice);
        free(voxels);
        TIFFClose(tiff);
    }
    snprintf(name, sizeof name, "%sslice_?????.tif", path);
    assert_int_equal(count_matches(name), is_folder ? slices : 0);
}

static void check_refused(struct volume_target target, const char *words)
{
    struct disk_space space;
    struct volume_writer *writer = NULL;
    struct error error;
    assert_error(volume_check(&target, &space, &error), &error, ERROR_REFUSED, words);
    assert_error(volume_create(&target, &writer, &error), &error, ERROR_REFUSED, words);
}

static void a_result_takes_its_name_only_when_whole(void **state)
{
    (void)state;
    static const char *const cases[][3] = {{"a/b/v.TIFF", "a/b/v.TIFF", "a/b/v.TIFF.partial"},
                                           {"c/v/", "c/v", "c/v.partial"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct volume_writer *writer = filled(target_of(cases[i][0], 5, false), 7, 0);
        assert_true(file_exists(cases[i][2]) && !file_exists(cases[i][1]));
        assert_ok(fill_slice(&(struct filling){writer, 5, 7}, 2, 0, &error) &&
                      volume_finish(writer, NULL, &error),
                  &error);
        assert_false(file_exists(cases[i][2]));
        check_volume(cases[i][0], 5, 7);
    }
}

static void the_old_result_outlives_every_failure(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(both_forms); i++) {
        const struct volume_target target = target_of(both_forms[i], 3, true);
        struct error error;
        save(target_of(target.path, 4, false), 1);
        check_refused(target_of(target.path, 4, false), "--overwrite");
        volume_discard(filled(target, 2, 0));
        assert_error(volume_finish(filled(target, 2, 1), NULL, &error), &error, ERROR_FAILED, "slice 0 of v");

        struct filling filling = {filled(target, 2, 0), 3, 2};
        limit_file_size(2000);
        const bool ok = fill_slice(&filling, 0, 0, &error);
        limit_file_size(0);
        assert_error(ok, &error, ERROR_FAILED, "the limit on a file's size");
        assert_error(volume_finish(filling.writer, NULL, &error), &error, ERROR_FAILED, "slice 2 of v");
        check_volume(target.path, 4, 1);
        assert_int_equal(count_matches("*.partial"), 0);

        save(target, 3);
        check_volume(target.path, 3, 3);
    }
    assert_int_equal(count_matches("*"), 2);
}

static void replacing_a_folder_keeps_the_users_files(void **state)
{
    (void)state;
    assert_int_equal(mkdir("v", 0710), 0);
    save(target_of("v/", 6, false), 1);
    assert_int_equal(mkdir("v/roi", 0700), 0);
    write_text("v/roi/slice_00001.tif", "mine");
    write_text("v/slice_00001_marked.tif", "mine");
    write_text("v/.notes", "mine");
    save(target_of("v/", 2, true), 2);
    check_volume("v/", 2, 2);
    assert_true(file_exists("v/roi/slice_00001.tif") && file_exists("v/slice_00001_marked.tif") &&
                file_exists("v/.notes"));
    struct stat status;
    assert_int_equal(stat("v", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0710);
    assert_int_equal(count_matches("*"), 1);
}

static void a_result_that_appears_meanwhile_is_kept(void **state)
{
    (void)state;
    struct volume_writer *writer = filled(target_of("v.tif", 2, false), 1, 0);
    write_text("v.tif", "mine");
    struct error error;
    assert_error(volume_finish(writer, NULL, &error), &error, ERROR_FAILED, "exists already");
    assert_int_equal(size_of_file("v.tif"), 4);
}

static void one_run_at_a_time_and_dead_runs_are_cleared(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(both_forms); i++) {
        const struct volume_target target = target_of(both_forms[i], 2, true);
        const pid_t child = fork();
        if (child == 0)
            _exit(filled(target_of(target.path, 9, true), 1, 0) == NULL);
        int status = -1;
        assert_true(waitpid(child, &status, 0) == child && status == 0);
        assert_int_equal(count_matches("*.partial"), 1);
        if (i == 1)
            write_text("v.partial/notes.txt", "mine");

        struct error error;
        struct volume_writer *writer = filled(target, 2, 0);
        check_refused(target, "another run");
        assert_ok(volume_finish(writer, NULL, &error), &error);
        check_volume(target.path, 2, 2);
    }
    assert_true(file_exists("v/notes.txt"));
    assert_true(size_of_file("v.tif") < 3 * sizeof(float) * VOXELS);
}

static void links_lead_to_the_result(void **state)
{
    (void)state;
    assert_int_equal(mkdir("disk", 0700) || mkdir("disk/s", 0700) || symlink("disk/s/", "v") ||
                         symlink("disk/s.tif", "v.tif"),
                     0);
    for (int mark = 1; mark <= 2; mark++) {
        save(target_of("v/", 2, mark == 2), mark);
        save(target_of("v.tif", 2, mark == 2), mark);
        check_volume("disk/s/", 2, mark);
        check_volume("disk/s.tif", 2, mark);
    }
    char *folder = volume_existing_folder("v.tif");
    assert_string_equal(folder, "disk");
    free(folder);
    folder = volume_existing_folder("new/deeper/v/");
    assert_string_equal(folder, ".");
    free(folder);
}

static void refuses_places_that_cannot_work(void **state)
{
    (void)state;
    assert_int_equal(mkdir("folder.tif", 0700) || mkdir("papers", 0700) || mkdir("locked", 0500), 0);
    assert_int_equal(symlink("loop.tif", "loop.tif") || symlink("file", "link.tif.partial"), 0);
    write_text("papers/thesis.tex", "mine");
    write_text("file", "mine");
    assert_int_equal(mkdir("papers.ome.zarr", 0700), 0);
    write_text("papers.ome.zarr/.zattrs", "{}");
    static const char *const cases[][2] = {
        {"line\nbreak.vgi", "cannot hold a line break"},
        {"papers.ome.zarr", "a Zarr that fdkrecon did not write"},
        {"v.raw", "end it with .tif"},
        {"", "end it with .tif"},
        {"folder.tif", "is a folder"},
        {"file/", "is a file"},
        {"file/deeper/v.tif", "Not a directory"},
        {"papers/", "holds other files"},
        {"./", "working folder"},
        {"loop.tif", "symbolic links"},
        {"link.tif", "in the way"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_refused(target_of(cases[i][0], 2, true), cases[i][1]);
    if (geteuid() != 0)
        check_refused(target_of("locked/new/v.tif", 2, true), "cannot write in locked");
    assert_int_equal(count_matches("*"), 7);
}

static void checks_the_room_and_writes_nothing(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(both_forms); i++) {
        struct volume_target target = {both_forms[i], {.size = {400000, 400000, 400000}}, .overwrite = false};
        struct disk_space space;
        struct error error;
        assert_error(volume_check(&target, &space, &error), &error, ERROR_FAILED, "needs 227 PiB");
        assert_near((double)space.needed_bytes / 2.56e17, 1, 1e-6);
        assert_true(space.free_bytes > 0 && space.free_bytes < space.needed_bytes);
        target.grid = (struct grid){.size = {INT_MAX, INT_MAX, INT_MAX}};
        check_refused(target, "no file can hold");
    }
    assert_int_equal(count_matches("*"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_result_takes_its_name_only_when_whole),
        scratch_test(the_old_result_outlives_every_failure),
        scratch_test(replacing_a_folder_keeps_the_users_files),
        scratch_test(a_result_that_appears_meanwhile_is_kept),
        scratch_test(one_run_at_a_time_and_dead_runs_are_cleared),
        scratch_test(links_lead_to_the_result),
        scratch_test(refuses_places_that_cannot_work),
        scratch_test(checks_the_room_and_writes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
