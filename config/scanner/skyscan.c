/* Bruker SkyScan: PREFIX.log beside PREFIX00000000.tif ..., which are flat-corrected already. */
#include "config/scanner/ini.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCAN "Acquisition"
#define UNJOINED "the scan has several camera positions (Number Of Horizontal Offset Positions)"

/* The pitch and the calibrated pixel at the axis differ by up to 8% on some models. Beyond the second figure,
 * the binning must have been misstated. */
static const double PITCH_AGREES = 0.005, PITCH_IS_WRONG = 0.25;

/* No single camera's image is both this oblong and this wide. */
static const double WIDEST_CAMERA_ASPECT = 2.2, FEWEST_JOINED_COLUMNS = 1000;

static bool recognises(const char *text)
{
    return strcasestr(text, "[Acquisition]") &&
           (strcasestr(text, "Object to Source") || strcasestr(text, "SkyScan"));
}

/* "2x2"; zeros if the log is silent. */
static bool read_binning(const char *text, long binning[2], struct error *error)
{
    char *rest = NULL;
    binning[0] = binning[1] = strtol(text, &rest, 10);
    rest += strspn(rest, " ");
    if (*rest == 'x' || *rest == 'X')
        binning[1] = strtol(rest + 1, &rest, 10);
    return !text[0] || (!*rest && binning[0] > 0 && binning[1] > 0) ||
           REFUSE(error, "Camera binning is \"%.40s\"; expected something like 2x2", text);
}

static bool read_pitch(const struct ini *ini, struct import *import, struct error *error)
{
    struct scanner *scanner = &import->scanner;
    double camera_um = 0, at_axis_um = 0, ratio = 1;
    long binning[2];
    const struct ini_field fields[] = {
        {"System", "Camera Pixel Size (um)", .number = &camera_um},
        {"System", "Camera X/Y Ratio", .number = &ratio},
        {SCAN, "Image Pixel Size (um)", .number = &at_axis_um},
        {SCAN, "Camera to Source (mm)", .number = &scanner->source_to_detector_mm},
        {0}};
    if (!ini_read_fields(ini, fields, error) ||
        !read_binning(ini_text(ini, SCAN, "Camera binning"), binning, error))
        return false;
    for (int i = 0; i < 2; i++)
        scanner->pixel_mm[i] = 1e-3 * camera_um * fmax((double)binning[i], 1);
    const bool has_pitch = camera_um > 0 && scanner->source_to_detector_mm > 0;
    if (!has_pitch && at_axis_um <= 0)
        return REFUSE(error, "it needs Camera Pixel Size (um) and Camera to Source (mm), or else Image Pixel "
                             "Size (um); the file may be cut short");
    /* Old logs lack the camera's distance. A detector on the axis sees the same rays. */
    if (scanner->source_to_detector_mm <= 0)
        scanner->source_to_detector_mm = scanner->source_to_axis_mm;

    const double implied_mm = 1e-3 * at_axis_um * scanner->source_to_detector_mm / scanner->source_to_axis_mm;
    const double excess = has_pitch && at_axis_um > 0 ? implied_mm / scanner->pixel_mm[0] - 1 : 0;
    if (fabs(excess) > PITCH_IS_WRONG && binning[0])
        import_remark(
            import, NOTE_WARNING,
            "Camera Pixel Size and Camera binning make %.6g mm, but Image Pixel Size implies %.6g mm; "
            "using the latter",
            scanner->pixel_mm[0], implied_mm);
    else if (fabs(excess) > PITCH_AGREES && fabs(excess) <= PITCH_IS_WRONG)
        import_remark(
            import, NOTE_WARNING,
            "Image Pixel Size implies a pitch %+.1f%% from the camera's %.6g mm, which is used; for "
            "NRecon's scale, --set geometry.pixel_mm=%.6g",
            100 * excess, scanner->pixel_mm[0], implied_mm);
    if (!has_pitch || fabs(excess) > PITCH_IS_WRONG)
        scanner->pixel_mm[0] = scanner->pixel_mm[1] = implied_mm;
    if (ratio != 1)
        import_remark(import, fabs(ratio - 1) > 0.01 ? NOTE_WARNING : NOTE_NOTICE,
                      "Camera X/Y Ratio (%g) is not applied: pixels are taken to be square", ratio);
    return true;
}

static bool read_turn(const struct ini *ini, struct import *import, struct error *error)
{
    double start_deg = 0, level_row = NAN;
    const struct ini_field fields[] = {
        {SCAN, "Scanning Start Angle", .number = &start_deg},
        {SCAN, "Optical Axis (line)", .number = &level_row},
        {SCAN, "Image Rotation", .number = &import->stated.axis_tilt_deg},
        {"Reconstruction", "Postalignment", .number = &import->stated.axis_offset_px},
        {0}};
    if (!ini_read_fields(ini, fields, error))
        return false;
    /* A whole number cannot name the middle of an even number of rows. */
    const double below_px = level_row - (import->rows - 1) / 2.0;
    if (level_row <= 0 || level_row >= import->rows)
        import_report_unused(import, "Optical Axis (line)", ini_text(ini, SCAN, "Optical Axis (line)"));
    else if (fabs(below_px) > 0.5)
        import->scanner.row_offset_px = below_px;

    const char *sense = ini_text(ini, SCAN, "Rotation Direction");
    if (words_agree(sense, "CW"))
        import->stated.direction = DIRECTION_AS_GIVEN;
    else if (words_agree(sense, "CC") || words_agree(sense, "CCW"))
        import->stated.direction = DIRECTION_REVERSED;
    else if (sense[0])
        import_report_unused(import, "Rotation Direction", sense);

    const char *path = ini_text(ini, SCAN, "Scanning Trajectory");
    if (path[0] && !words_agree(path, "ROUND") && !words_agree(path, "CIRCULAR"))
        import_obstruct(import,
                        "Scanning Trajectory is %.40s: FDK needs a circular orbit (ROUND), not a helical or "
                        "spiral one",
                        path);
    return import_step_angles(import, start_deg, error);
}

static void obstruct_unjoined(struct import *import, int columns)
{
    import_obstruct(import,
                    UNJOINED " that are not joined: %d positions, of %d columns each. Stitch them in "
                             "SkyScan's software first",
                    import->position_count, columns);
}

static bool read_parts(const struct ini *ini, struct import *import, struct error *error)
{
    int parts = 1, positions = 1, camera_columns = 0;
    const struct ini_field fields[] = {{SCAN, "Number of connected scans", .count = &parts},
                                       {SCAN, "Number Of Horizontal Offset Positions", .count = &positions},
                                       {SCAN, "Intermediate Dat File Width", .count = &camera_columns},
                                       {0}};
    if (!ini_read_fields(ini, fields, error))
        return false;
    if (parts > 1)
        import_remark(import, NOTE_NOTICE,
                      "this is one part of a stack of %d connected scans; each is reconstructed from its own "
                      "log, and they are not joined",
                      parts);
    /* Some logs give the joined width and some one camera's. Only the images can settle the latter. */
    const int columns = import->columns;
    const bool is_joined =
        camera_columns ? columns > camera_columns && columns <= positions * (double)camera_columns
                       : columns > WIDEST_CAMERA_ASPECT * import->rows && columns > FEWEST_JOINED_COLUMNS;
    import->position_count = positions;
    if (positions > 1 && !is_joined)
        obstruct_unjoined(import, columns);
    return true;
}

static bool read_keys(const struct ini *ini, struct import *import, struct error *error)
{
    import->numbered = (struct numbered_names){.digits = 4, .may_lack_last = true};
    const struct ini_field fields[] = {
        {SCAN, "Object to Source (mm)", &import->scanner.source_to_axis_mm, .need = INI_POSITIVE},
        {SCAN, "Number Of Columns", .count = &import->columns, INI_POSITIVE},
        {SCAN, "Number Of Rows", .count = &import->rows, INI_POSITIVE},
        {SCAN, "Number Of Files", .count = &import->view_count, INI_POSITIVE},
        {SCAN, "Rotation Step (deg)", &import->step_deg, .need = INI_NEEDED},
        {SCAN, "Reference Intensity", .number = &import->air_level},
        {SCAN, "Filename Index Length", .count = &import->numbered.digits},
        {0}};
    if (!ini_read_fields(ini, fields, error) || !read_pitch(ini, import, error) ||
        !read_turn(ini, import, error) || !read_parts(ini, import, error))
        return false;
    const char *prefix = ini_text(ini, SCAN, "Filename Prefix"),
               *flat = ini_text(ini, SCAN, "Flat Field Correction");
    snprintf(import->numbered.prefix, sizeof import->numbered.prefix, "%s",
             prefix[0] ? prefix : import->stem);
    if (flat[0] && !words_mean_yes(flat)) {
        import->air_level = 0;
        import_remark(import, NOTE_WARNING,
                      "Flat Field Correction was off, so expect rings unless projections.flats names images");
    }
    if (ini_text(ini, SCAN, "TS modified according to")[0])
        import_remark(import, NOTE_NOTICE, "the thermal shifts that it mentions are not applied");
    static const char *const HARMLESS[] = {"use360",           "cameraoffset", "sourcefocus",
                                           "sourceautocenter", "intrinsiccs",  NULL};
    ini_report_unread(ini, SCAN, HARMLESS, import);
    return true;
}

static bool read_skyscan(char *text, struct import *import, struct error *error)
{
    struct ini ini;
    const bool ok = ini_parse(text, &ini, error) && read_keys(&ini, import, error);
    ini_free(&ini);
    return ok;
}

static bool meet_image(const struct image_page *first, struct import *import, struct error *error)
{
    const bool is_joined = strncmp(import->obstacle, UNJOINED, strlen(UNJOINED)) == 0 &&
                           first->format.rows == import->rows &&
                           first->format.columns > 1.25 * import->columns;
    if (is_joined)
        import->obstacle[0] = '\0';
    if (import->position_count > 1 && first->format.rows == import->rows &&
        first->format.columns < import->columns)
        obstruct_unjoined(import, first->format.columns);
    /* The reference is a 16-bit level. */
    if (first->format.type == SAMPLE_UINT8)
        import->air_level = 0;
    return is_joined || import_check_size(import, first, error);
}

const struct importer skyscan_importer = {"Bruker SkyScan", (const char *const[]){".log", NULL}, recognises,
                                          read_skyscan, meet_image};
