/* The align command, its sweep image, and "auto" in a reconstruction, tested through the real program. */
#include "tests/align/aligner.h"

#include "io/image/picture.h"

#include <cJSON.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

static const struct scene SCENE = {&HEAD, 96, 80, .offset_px = 2.5, .tilt_deg = 2, .is_reversed = true};

struct output {
    int status;
    char text[1 << 14];
};

static struct output run_program(const char *arguments)
{
    char command[512];
    snprintf(command, sizeof command, "\"$FDK_PROGRAM\" %s", arguments);
    FILE *pipe = popen(command, "r");
    require(pipe, "cannot run the program");
    struct output output = {0};
    output.text[fread(output.text, 1, sizeof output.text - 1, pipe)] = '\0';
    const int status = pclose(pipe);
    output.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    return output;
}

static cJSON *run_for_json(const char *arguments)
{
    const struct output output = run_program(arguments);
    cJSON *result = cJSON_Parse(output.text);
    require(output.status == 0 && result, "%s: status %d, %s", arguments, output.status, output.text);
    return result;
}

static double number_in(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static void assert_axis(const cJSON *object, double offset_px, double tilt_deg, const char *direction)
{
    assert_near(number_in(object, "axis_offset_px"), offset_px, FULL_TOLERANCE);
    assert_near(number_in(object, "axis_tilt_deg"), tilt_deg, FULL_TOLERANCE);
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(object, "direction")), direction);
}

static void assert_confidence(const cJSON *result, bool is_confident)
{
    const char *const keys[] = {"axis_offset_px", "axis_tilt_deg", "direction"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const cJSON *flag = cJSON_GetObjectItem(cJSON_GetObjectItem(result, "confident"), keys[i]);
        assert_true(is_confident ? cJSON_IsTrue(flag) : cJSON_IsFalse(flag));
    }
}

static void align_and_a_run_find_the_same(void **state)
{
    (void)state;
    scene_write(&SCENE);
    /* The command looks for all three, whatever the config says. */
    cJSON *result = run_for_json("align config.json --json --quiet --set geometry.axis_offset_px=-9 --set "
                                 "geometry.direction=as-given");
    assert_axis(result, 2.5, 2, "reversed");
    assert_confidence(result, true);
    cJSON_Delete(result);

    result = run_for_json(
        "check config.json --json --quiet --set output.path=volume.tif --set compute.devices=cpu");
    assert_axis(cJSON_GetObjectItem(result, "geometry"), 2.5, 2, "reversed");
    cJSON_Delete(result);
}

static void undecided_values_are_kept_with_a_warning(void **state)
{
    (void)state;
    scene_write(&(struct scene){&AIR, 48, .views = 60});
    cJSON *result = run_for_json("align config.json --json --quiet --set geometry.axis_offset_px=-9 --set "
                                 "geometry.direction=reversed");
    assert_axis(result, -9, 0, "reversed");
    assert_confidence(result, false);
    cJSON_Delete(result);

    const struct output run =
        run_program("config.json --set output.path=volume.tif --set compute.devices=cpu 2>&1");
    assert_int_equal(run.status, 0);
    assert_non_null(
        strstr(run.text, "warning: the projections do not determine geometry.axis_offset_px; using 0"));
    assert_non_null(
        strstr(run.text, "warning: the projections do not determine geometry.axis_tilt_deg; using 0"));
    assert_non_null(
        strstr(run.text, "warning: the projections do not determine geometry.direction; using \"as-given\""));
}

static struct output check_without_keys(const struct scene *scene)
{
    scene_write(scene);
    const struct output run = run_program(
        "check config.json --set output.path=volume.tif --set compute.devices=cpu --set "
        "geometry.axis_offset_px=null --set geometry.axis_tilt_deg=null --set geometry.direction=null 2>&1");
    assert_int_equal(run.status, 0);
    return run;
}

static void a_key_that_is_left_out_is_mentioned_only_if_it_changes(void **state)
{
    (void)state;
    const struct sample *const samples[] = {&AIR, &CENTRED_SPHERE, &PEBBLES};
    for (int i = 0; i < COUNT_OF(samples); i++) {
        const struct output run = check_without_keys(&(struct scene){samples[i], 64, .views = 60});
        require(!strstr(run.text, "geometry."), "case %d: %s", i, run.text);
    }
    const struct output run = check_without_keys(&(struct scene){&PEBBLES, 64, .offset_px = 4, .views = 60});
    assert_non_null(strstr(run.text, "note: found geometry.axis_offset_px"));
    assert_null(strstr(run.text, "geometry.axis_tilt_deg"));
    assert_null(strstr(run.text, "geometry.direction"));
}

static void results_are_printed_beside_the_scanner_files_values(void **state)
{
    (void)state;
    scene_write(&SCENE);
    assert_null(strstr(run_program("align config.json").text, "scanner file"));
    write_text(
        "a.xtekct",
        "[XTekCT]\nName=a\nSrcToObject=200\nSrcToDetector=400\nDetectorPixelsX=96\n"
        "DetectorPixelsY=80\nDetectorPixelSizeX=0.5\nDetectorPixelSizeY=0.5\nUnits=mm\nProjections=180\n"
        "InitialAngle=0\nAngularStep=2\nWhiteLevel=40000\nObjectOffsetX=0.5\n");
    const struct output output = run_program("align config.json --set scanner=a.xtekct");
    assert_int_equal(output.status, 0);
    require(strstr(output.text, "; the scanner file says -2\naxis_tilt_deg") &&
                strstr(output.text, "; the scanner file says nothing\ndirection") &&
                strstr(output.text, "\"as-given\"; the scanner file says nothing\n"),
            "%s", output.text);
}

static struct picture read_sheet(const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    require(png_image_begin_read_from_file(&image, path), "%s: %s", path, image.message);
    image.format = PNG_FORMAT_GRAY;
    const struct picture sheet = {(int)image.width, (int)image.height,
                                  allocate_zeroed(image.width, image.height)};
    require(png_image_finish_read(&image, NULL, sheet.pixels, 0, NULL), "%s: %s", path, image.message);
    return sheet;
}

/* A label and the slice below it, with the gaps around them. */
struct cell {
    const unsigned char *pixels;
    int columns, rows, stride;
};

enum { LABEL_SCALE = 3, LABEL_ROWS = 11 * LABEL_SCALE };

static struct cell cell_of(const struct picture *sheet, int across, int down, int index)
{
    const int columns = sheet->columns / across, rows = sheet->rows / down;
    return (struct cell){sheet->pixels + index / across * rows * sheet->columns + index % across * columns,
                         columns, rows, sheet->columns};
}

static double sharpness_of(struct cell cell)
{
    double sum = 0;
    for (int row = LABEL_ROWS + 1; row < cell.rows; row++)
        for (int column = 1; column < cell.columns; column++) {
            const unsigned char *pixel = cell.pixels + row * cell.stride + column;
            sum += pow(*pixel - pixel[-1], 2) + pow(*pixel - pixel[-cell.stride], 2);
        }
    return sum;
}

/* Whether the strip above the slice holds this text somewhere, with nothing else beside it. */
static bool has_label(struct cell cell, const char *text)
{
    struct picture label;
    struct error error;
    assert_ok(picture_create(cell.columns - 16, PICTURE_GLYPH_ROWS * LABEL_SCALE, &label, &error), &error);
    picture_write_label(&label, 0, 0, LABEL_SCALE, text);
    bool is_same = false;
    for (int top = 0; !is_same && top + label.rows <= LABEL_ROWS; top++)
        for (int left = 0; !is_same && left + label.columns <= cell.columns; left++) {
            is_same = true;
            for (int row = 0; is_same && row < label.rows; row++)
                is_same = !memcmp(label.pixels + row * label.columns,
                                  cell.pixels + (top + row) * cell.stride + left, (size_t)label.columns);
        }
    picture_free(&label);
    return is_same;
}

static void assert_sharpest(const char *path, int across, int count, const char *label)
{
    struct picture sheet = read_sheet(path);
    const int down = divide_up(count, across);
    int sharpest = 0;
    for (int i = 1; i < count; i++)
        if (sharpness_of(cell_of(&sheet, across, down, i)) >
            sharpness_of(cell_of(&sheet, across, down, sharpest)))
            sharpest = i;
    for (int i = 0; i < count; i++)
        require(has_label(cell_of(&sheet, across, down, i), label) == (i == sharpest),
                "tile %d is the sharpest, but tile %d's label disagrees", sharpest, i);
    picture_free(&sheet);
}

static void the_sharpest_tile_is_labelled_with_the_true_offset(void **state)
{
    (void)state;
    scene_write(&SCENE);
    cJSON *result =
        run_for_json("align config.json --json --quiet --sweep=-1.5:4.5:1 --set output.path=slices/");
    assert_non_null(strstr(cJSON_GetStringValue(cJSON_GetObjectItem(result, "sweep")), "slices.sweep.png"));
    cJSON_Delete(result);
    assert_sharpest("slices.sweep.png", 3, 7, "+2.50 px");

    result = run_for_json("align config.json --json --quiet --sweep");
    char label[32];
    snprintf(label, sizeof label, "%+.2f px", number_in(result, "axis_offset_px"));
    cJSON_Delete(result);
    assert_sharpest("sweep.png", 3, 9, label);
}

static void a_bad_sweep_is_refused(void **state)
{
    (void)state;
    scene_write(&(struct scene){&PEBBLES, 32, .views = 40});
    const char *const ranges[] = {"1:2",   "2:1:1",  "0:1:0",   "0:100:1",
                                  "a:b:c", "0:1:1x", "nan:1:1", "0:400:200"};
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        char arguments[128];
        snprintf(arguments, sizeof arguments, "align config.json --sweep=%s 2>&1", ranges[i]);
        const struct output output = run_program(arguments);
        require(output.status == 2 && strstr(output.text, "--sweep"), "%s: status %d, %s", ranges[i],
                output.status, output.text);
    }
    assert_false(file_exists("sweep.png"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(align_and_a_run_find_the_same),
        scratch_test(undecided_values_are_kept_with_a_warning),
        scratch_test(a_key_that_is_left_out_is_mentioned_only_if_it_changes),
        scratch_test(results_are_printed_beside_the_scanner_files_values),
        scratch_test(the_sharpest_tile_is_labelled_with_the_true_offset),
        scratch_test(a_bad_sweep_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
