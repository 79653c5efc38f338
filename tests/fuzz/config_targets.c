/* What users type: configs, settings, tables of numbers, and the names of their files. */
#include "io/file/numbering.h"
#include "io/text/number_table.h"
#include "io/text/text_file.h"
#include "tests/fuzz/target.h"
#include "tests/scanner/made_up.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#define NO_RIGID_KEYS                                                                                        \
    "geometry.source_to_axis_mm=null\ngeometry.source_to_detector_mm=null\ngeometry.angles_deg=null\n"

/* A setting a line. Together they bring every form that a value can have. */
static const char *const SETTINGS[] = {
    "filter.window=hann\nfilter.cutoff=0.5\ncompute.devices=[0,\"cpu\"]\ncompute.lanes=2\n_note={\"a\":[null]"
    "}",
    "projections.files=[\"a.raw\",\"b.raw\"]\nprojections.raw={\"size\":[4,3],\"type\":\"int16\"}\n"
    "projections.flats=[\"f.raw\"]\nprojections.darks=100\nprojections.crop=[1,0,1,0]\nprojections.bin=2",
    "geometry.angles_deg=[0,90,180.5]\ngeometry.shifts_px=[1,-2,0]\ngeometry.shift_factor=auto\n"
    "geometry.axis_offset_px=auto\ngeometry.axis_tilt_deg=1e-1\ngeometry.direction=reversed",
    "geometry.angles_deg=angles.txt\ngeometry.pixel_mm=[0.1,0.2]\nprojections.values=attenuation",
    NO_RIGID_KEYS "geometry.pixel_mm=null\ngeometry.vectors=[[0,-9,0,0,9,0,1,0,0,0,0,-1]]",
    NO_RIGID_KEYS "geometry.matrices=m.txt\ncompute.devices=cpu",
    "corrections.zingers={\"sigmas\":5}\ncorrections.rings=true\ncorrections.flux.air_px=[0,0,4,4]\n"
    "corrections.beam_hardening=[1,0.1]\ngeometry.angles_deg={\"start\":1,\"step\":-2}",
    "output.type=uint16\noutput.range=[-1000,3000]\noutput.water_per_mm=0.02\noutput.path=slices/\n"
    "volume={\"size\":[4,4,2],\"voxel_mm\":[1,1,2],\"center_mm\":[0,0,1],\"mask\":false}",
    "simulation={\"detector\":[8,8],\"photons\":1e4,\"field_mm\":[5,-1,1],\"truth\":\"t.nrrd\",\"phantom\":"
    "[{\"shape\":\"cylinder\",\"radii_mm\":2,\"attenuation_per_mm\":0.02}]}\nprojections.count=4\n"
    "validation.noise_percent=1"};

/* Gives new strings. */
static bool read_lines(const char *path, struct text_list *lines, struct error *error)
{
    char *text = NULL;
    bool ok = text_file_read(path, &text, error);
    for (char *rest = text; ok && rest;)
        ok = text_list_take(lines, strdup(strsep(&rest, "\n")), error);
    free(text);
    return ok;
}

/* A new string with every section written out. */
static char *spelled_out(const struct config *config)
{
    cJSON *document = config_section_to_json(config, "");
    char *text = cJSON_PrintUnformatted(document);
    require(text, "the config cannot be printed");
    cJSON_Delete(document);
    return text;
}

static void check_reads_back(const struct config *config, enum config_purpose purpose)
{
    struct config again;
    struct error error;
    char *text = spelled_out(config);
    /* A file's Latin-1 is converted on purpose, and a setting's is not. */
    char *decoded = text_decode(text);
    const bool is_utf8 = decoded && strcmp(decoded, text) == 0;
    free(decoded);
    write_text("again.json", text);
    require(config_load("again.json", NULL, 0, purpose, &again, &error), "%s\n%s", error.message, text);
    char *text_again = spelled_out(&again);
    require(!is_utf8 || strcmp(text, text_again) == 0, "%s\nreads back as\n%s", text, text_again);
    free(text_again);
    free(text);
    config_free(&again);
}

static bool load_for_any_purpose(const char *path, const struct text_list *settings, struct error *error)
{
    static const enum config_purpose purposes[] = {PURPOSE_SIMULATE, PURPOSE_RECONSTRUCT};
    bool ok = false;
    for (int i = 0; !ok && i < COUNT_OF(purposes); i++) {
        struct config config;
        ok = config_load(path, (const char *const *)settings->items, settings->count, purposes[i], &config,
                         error);
        if (ok && !config.import)
            check_reads_back(&config, purposes[i]);
        config_free(&config);
    }
    return ok;
}

static void seed_settings(struct seeds *seeds)
{
    write_text("plain.json", PLAIN_CONFIG);
    for (int i = 0; i < COUNT_OF(SETTINGS); i++)
        seeds_keep_text(seeds, SETTINGS[i]);
}

static bool parse_settings(const struct fuzz_target *target, struct error *error)
{
    struct text_list settings = {0};
    const bool ok = read_lines(target->files[0], &settings, error) &&
                    load_for_any_purpose("plain.json", &settings, error);
    text_list_free(&settings);
    return ok;
}

static void seed_overrides(struct seeds *seeds)
{
    static const char *const OVERRIDES[] = {
        "geometry.angles_deg.start=90\ngeometry.axis_offset_px=1\nprojections.flats=100\nprojections.darks=1",
        "geometry.angles_deg={\"range\":360,\"includes_end\":true}\ngeometry.pixel_mm=[0.5,0.5]",
        "projections.files=Proj/img_0000[0-3].tif\ngeometry.angles_deg=[0,90,180,270]\nprojections.count=4",
        "projections.files=[\"a_0001.tif\"]\nprojections.values=attenuation\ngeometry.shifts_px=[1]"
        "\ngeometry.angles_deg.step=1",
        "geometry.vectors=[[0,-9,0,0,9,0,1,0,0,0,0,-1]]\nprojections.allow_gaps=true\nsimulation.detector=[6,"
        "4]"};
    write_scan(&NIKON, NULL, NULL);
    write_scan(&RX_SOLUTIONS, NULL, NULL);
    write_rx_table(8, NULL, NULL);
    for (int i = 0; i < COUNT_OF(OVERRIDES); i++)
        seeds_keep_text(seeds, OVERRIDES[i]);
}

/* Settings meet a scanner's file before they are checked: one that gives angles, and one that gives poses. */
static bool parse_overrides(const struct fuzz_target *target, struct error *error)
{
    const struct vendor *const vendors[] = {&NIKON, &RX_SOLUTIONS};
    struct text_list settings = {0};
    const bool is_read = read_lines(target->files[0], &settings, error);
    bool is_taken = false;
    for (int i = 0; is_read && i < 2 * COUNT_OF(vendors); i++) {
        struct config config;
        is_taken |= config_load(vendors[i / 2]->path, (const char *const *)settings.items, settings.count,
                                i % 2 ? PURPOSE_RECONSTRUCT : PURPOSE_SIMULATE, &config, error);
        config_free(&config);
    }
    text_list_free(&settings);
    return is_taken;
}

static void keep_loaded(struct seeds *seeds, const char *path, const char *settings)
{
    struct config config = loaded(path, settings);
    char *text = spelled_out(&config);
    seeds_keep_text(seeds, text);
    free(text);
    config_free(&config);
}

static void seed_configs(struct seeds *seeds)
{
    seeds_keep_text(seeds, PLAIN_CONFIG);
    seeds_keep_text(seeds, replaced(PLAIN_CONFIG, "v.tif\"", "\\u00e9\xE9.tif\",\r\n\"_a\": \"\\n\"").text);
    write_text("plain.json", PLAIN_CONFIG);
    for (int i = 0; i < COUNT_OF(SETTINGS); i++)
        keep_loaded(seeds, "plain.json", replaced(SETTINGS[i], "\n", ";").text);
    glob_t samples = {0};
    require(glob(FDK_SOURCE_DIR "/data-samples/*.json", 0, NULL, &samples) == 0, "there are no samples");
    for (size_t i = 0; i < samples.gl_pathc; i++) {
        size_t bytes = 0;
        char *text = read_whole(samples.gl_pathv[i], &bytes);
        seeds_keep_text(seeds, text);
        free(text);
    }
    globfree(&samples);
}

static bool parse_config(const struct fuzz_target *target, struct error *error)
{
    return load_for_any_purpose(target->files[0], &(struct text_list){0}, error);
}

static bool parse_table(const char *path, int width, struct error *error)
{
    double *numbers = NULL;
    int count = 0;
    if (!number_table_read(path, width, &numbers, &count, error))
        return false;
    require(count > 0, "a table without records was accepted");
    for (int i = 0; i < count * width; i++)
        require(isfinite(numbers[i]), "number %d is %g", i, numbers[i]);
    free(numbers);
    return true;
}

static void seed_angles(struct seeds *seeds)
{
    static const char *const TABLES[] = {
        "0\n0.5\n1e0\n",
        "\xEF\xBB\xBF# angles\r\n0,25\r\n0,75\r\n1,25\r\n",
        "Scan of a ball\nindex;angle (deg);file\n1;0,5;p1.tif\n2;1,5;p2.tif\ntotal;2;\n",
        "angles = np.array([0., 45.,\n 90.])\n",
        "1: 0\xC2\xB0\n2: \342\210\22245 deg % second\n3: -90\n",
        "\"angle\",\"time\"\n\"0,5\",12:00\n\"1,5\",12:01\n",
        "1,0.5\n2,20.5\n3,30.5\n"};
    for (int i = 0; i < COUNT_OF(TABLES); i++)
        seeds_keep_text(seeds, TABLES[i]);
    static const unsigned char UTF16[] = {0xFF, 0xFE, '#', 0, 0x3D, 0xD8, 0x00, 0xDE, '\n', 0, '5', 0};
    write_bytes("angles.txt", UTF16, sizeof UTF16);
    seeds_keep(seeds);
}

static bool parse_angles(const struct fuzz_target *target, struct error *error)
{
    return parse_table(target->files[0], 1, error);
}

static void seed_poses(struct seeds *seeds)
{
    seeds_keep_text(seeds, "0 -9 0 0 9 0 1 0 0 0 0 -1\n9 0 0 -9 0 0 0 1 0 0 0 -1\n");
    seeds_keep_text(seeds, "view,pose\n0,0,-9,0,0,9,0,1,0,0,0,0,-1\n1,9,0,0,-9,0,0,0,1,0,0,0,-1\n");
    seeds_keep_text(seeds, "[[1 0 0 0.5]\n [0 0 -1 0.5]\n [0 0.1 0 1]]\n");
    seeds_keep_text(seeds, "a.tif;0;-9,5;0;0;9;0;1;0;0;0;0;-1\nb.tif;9,5;0;0;-9;0;0;0;1;0;0;0;-1\n");
}

/* A simulated scan's record of its field is a table too, three numbers wide. */
static bool parse_poses(const struct fuzz_target *target, struct error *error)
{
    (void)parse_table(target->files[0], 3, error);
    return parse_table(target->files[0], POSE_NUMBERS, error);
}

static void seed_names(struct seeds *seeds)
{
    seeds_keep_text(seeds, "p10.tif\np9.tif\np8.TIF\np12.tif");
    seeds_keep_text(seeds, "a/v_-0.5.tif\na/v_0.25.tif\na/v_1.tif");
    seeds_keep_text(seeds, "s_001_12-00-01.png\ns_002_12-00-07.png\ns_003_12-00-09.png");
}

static bool parse_names(const struct fuzz_target *target, struct error *error)
{
    struct text_list names = {0};
    char gap[256];
    const bool ok = read_lines(target->files[0], &names, error) &&
                    numbering_sort(names.items, names.count, error) &&
                    numbering_check_series(&names, gap, sizeof gap, error);
    require(!numbering_is_one_run(&names) || (ok && !gap[0]), "a broken series passes for one run");
    text_list_free(&names);
    return ok;
}

const struct fuzz_target config_targets[] = {
    {"config", {"scan.json"}, seed_configs, parse_config, .may_name_files = true},
    {"settings", {"settings.txt"}, seed_settings, parse_settings, .may_name_files = true},
    {"overrides", {"settings.txt"}, seed_overrides, parse_overrides, .may_name_files = true},
    {"angles", {"angles.txt"}, seed_angles, parse_angles, false},
    {"poses", {"poses.txt"}, seed_poses, parse_poses, false},
    {"names", {"names.txt"}, seed_names, parse_names, false},
    {0}};
