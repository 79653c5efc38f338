/* RX Solutions: unireconstruction.xml and geom.csv beside the folder Proj. Either file leads to the other. */
#include "config/scanner/import.h"
#include "config/scanner/xml.h"
#include "io/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A name, then the source and the detector's middle, top edge and right edge. */
enum { POINTS = 4, FIELDS = 1 + 3 * POINTS };

struct settings {
    double source_to_axis_mm, source_to_detector_mm, voxel_mm, images, turns, offset_px;
};

static bool is_xml(const char *text)
{
    return strcasestr(text, "<unireconstruction");
}

static bool recognises(const char *text)
{
    return is_xml(text) || strcasestr(text, "Imager Center");
}

static void report_corrections(const struct xml_node *scan, struct import *import)
{
    const struct xml_node *corrections = xml_find(scan, "correction"),
                          *kind = xml_find(scan, "profile/acquisition");
    for (const struct xml_node *node = corrections ? corrections->child : NULL; node; node = node->next)
        if (!xml_is(node, "offsetX") && !xml_is(node, "offsetXCorrectionIndex") &&
            !words_mean_nothing(node->text))
            import_report_unused(import, node->name, node->text);
    if (kind && (strcasestr(kind->text, "heli") || strcasestr(kind->text, "lamino")))
        import_obstruct(import,
                        "acquisition is \"%.40s\": FDK needs a circular orbit, not a helical or tilted one",
                        kind->text);
    else if (kind && !words_agree(kind->text, "Normal") && !strcasestr(kind->text, "stack"))
        import_report_unused(import, kind->name, kind->text);
}

static bool read_tree(const struct xml_node *root, struct settings *settings, struct import *import,
                      struct error *error)
{
    const struct xml_node *scan = xml_find(root, "conebeam");
    if (!scan)
        return REFUSE(error, "it has no <conebeam>; parallel-beam scans are not supported");
    /* The user may have resampled <volume>. */
    const struct xml_node *voxel = xml_find(scan, "volume_acquisition/voxelSize/X");
    if (!xml_number(xml_find(scan, "acquisitioninfo/geometry/sod"), &settings->source_to_axis_mm, error) ||
        !xml_number(xml_find(scan, "acquisitioninfo/geometry/sdd"), &settings->source_to_detector_mm,
                    error) ||
        !xml_number(voxel ? voxel : xml_find(scan, "volume/voxelSize/X"), &settings->voxel_mm, error) ||
        !xml_number(xml_find(scan, "profile/images"), &settings->images, error) ||
        !xml_number(xml_find(scan, "profile/turns"), &settings->turns, error) ||
        !xml_number(xml_find(scan, "correction/offsetX"), &settings->offset_px, error))
        return false;
    report_corrections(scan, import);
    return true;
}

static bool parse_settings(const char *text, struct settings *settings, struct import *import,
                           struct error *error)
{
    struct xml_node *root = NULL;
    const bool ok = xml_parse(text, &root, error) && read_tree(root, settings, import, error);
    xml_free(root);
    return ok;
}

/* "D:\Scans\a\Proj\img_00000.tif" names the image and its folder. */
static bool take_name(char *path, struct import *import, struct error *error)
{
    const char *folder = NULL, *name = strsep(&path, "\\/");
    for (; path; name = strsep(&path, "\\/"))
        folder = name;
    if (folder && import->names.count == 0)
        snprintf(import->image_folder, sizeof import->image_folder, "%s", folder);
    return text_list_take(&import->names, strdup(name), error);
}

/* Until the images are met, `column` and `row` span the whole detector. */
static bool parse_pose(const struct lines *lines, struct pose *pose)
{
    struct vector points[POINTS];
    for (int i = 0; i < POINTS; i++) {
        struct vector point;
        if (lines->count < FIELDS || !words_number(lines->fields[1 + 3 * i], &point.x) ||
            !words_number(lines->fields[2 + 3 * i], &point.y) ||
            !words_number(lines->fields[3 + 3 * i], &point.z))
            return false;
        points[i] = vector_from_y_up(point);
    }
    *pose = (struct pose){points[0], points[1], vector_scale(vector_minus(points[3], points[1]), 2),
                          vector_scale(vector_minus(points[1], points[2]), 2)};
    return pose_radius_mm(pose) > 0 && pose_detector_distance_mm(pose) > 0;
}

static bool parse_poses(char *text, struct import *import, struct error *error)
{
    /* Each field takes a character and a separator. */
    const int most = size_count(strlen(text) + 1, 2 * FIELDS, 0, MOST_VIEWS) + 1;
    if (!import_reserve(import, most, true, error))
        return false;
    struct lines lines = {.rest = text};
    int count = 0;
    while (count < most && lines_next(&lines, ",")) {
        double number = 0;
        if (count == 0 && (lines.count < 2 || !words_number(lines.fields[1], &number)))
            continue;
        if (!parse_pose(&lines, &import->poses[count++]))
            return REFUSE(
                error,
                "line %d: expected an image's name, then x, y and z of the source and of the imager's "
                "centre, top and right",
                lines.number);
        if (!take_name(lines.fields[0], import, error))
            return false;
    }
    import->entry_count = import->view_count = count;
    return count > 0 || REFUSE(error, "it lists no views");
}

/* A stack holds its height for a turn and then jumps, where a helix climbs with every view. */
static void keep_first_part(struct import *import)
{
    const struct pose *poses = import->poses;
    const double level_mm = 1e-4 * pose_radius_mm(poses);
    int count = 1;
    double turn_rad = 0;
    for (; count < import->entry_count && fabs(poses[count].source.z - poses[0].source.z) < level_mm; count++)
        turn_rad += remainder(pose_angle_rad(&poses[count]) - pose_angle_rad(&poses[count - 1]), 2 * M_PI);
    if (count == import->entry_count || fabs(turn_rad) < M_PI ||
        fabs(poses[count].source.z - poses[0].source.z) < 10 * level_mm)
        return;
    import_remark(import, NOTE_WARNING,
                  "this is a stacked scan; only its first part is reconstructed, from %d of the %d views",
                  count, import->entry_count);
    import->entry_count = count;
}

static void settle_poses(struct import *import)
{
    keep_first_part(import);
    import_follow_sources(import);
    const struct pose first = import->poses[0];
    const struct vector first_ray = pose_in_view_frame(&first, pose_ray(&first, 0, 0));
    for (int i = 0; i < import->entry_count; i++) {
        struct pose *pose = &import->poses[i];
        if (fabs(pose_in_view_frame(pose, pose_ray(pose, 0, 0)).x - first_ray.x) >
            0.25 * vector_length(first.column))
            import_obstruct(import,
                            "the imager stands in several positions that are not joined; stitch them in "
                            "X-Act first");
        pose->source.z -= first.source.z;
        pose->middle.z -= first.source.z;
    }
}

static bool settle(const struct settings *settings, bool is_about_xml, struct import *import,
                   struct error *error)
{
    struct scanner *scanner = &import->scanner;
    const bool has_distances = settings->source_to_axis_mm > 0 && settings->source_to_detector_mm > 0;
    if (has_distances && settings->voxel_mm > 0) {
        /* The voxel is given in five or six digits, and panels are made to a hundredth of a micrometre. */
        const double pitch_mm =
            settings->voxel_mm * settings->source_to_detector_mm / settings->source_to_axis_mm;
        const double round_mm = round(pitch_mm * 1e4) / 1e4;
        scanner->pixel_mm[0] = scanner->pixel_mm[1] =
            fabs(round_mm / pitch_mm - 1) < 5e-5 ? round_mm : pitch_mm;
    }
    scanner->source_to_axis_mm = settings->source_to_axis_mm;
    scanner->source_to_detector_mm = settings->source_to_detector_mm;
    import->stated.axis_offset_px = settings->offset_px;
    import->stated.direction = DIRECTION_AS_GIVEN;
    if (import->poses) {
        if (settings->images > 0 && settings->images != import->view_count &&
            settings->images * settings->turns != import->view_count)
            return REFUSE(
                error, "geom.csv lists %d views, but unireconstruction.xml states %g; one may be cut short",
                import->view_count, settings->images);
        settle_poses(import);
        if (!is_about_xml || !has_distances) {
            scanner->source_to_axis_mm = pose_radius_mm(import->poses);
            scanner->source_to_detector_mm = vector_length(pose_ray(import->poses, 0, 0));
        }
        if (scanner->pixel_mm[0] > 0) {
            import->columns =
                (int)fmin(round(vector_length(import->poses->column) / scanner->pixel_mm[0]), MOST_VIEWS);
            import->rows =
                (int)fmin(round(vector_length(import->poses->row) / scanner->pixel_mm[1]), MOST_VIEWS);
        }
        return true;
    }
    if (scanner->pixel_mm[0] <= 0 || !is_count(settings->images) || settings->images < 1)
        return REFUSE(
            error,
            "without geom.csv it needs sod and sdd in <geometry>, <voxelSize>, and images in <profile>");
    import->view_count = (int)settings->images;
    import->step_deg = 360 * settings->turns / settings->images;
    if (settings->turns > 1)
        import_obstruct(
            import,
            "it has %g turns, so it is a helical or a stacked scan, and geom.csv is not there to tell",
            settings->turns);
    import_remark(
        import, NOTE_WARNING,
        "geom.csv is not there, so the steps are taken to be even and the source level with the middle row");
    return import_step_angles(import, 0, error);
}

static bool read_rx_solutions(char *text, struct import *import, struct error *error)
{
    struct settings settings = {.turns = 1, .offset_px = NAN};
    const bool is_about_xml = is_xml(text);
    snprintf(import->image_folder, sizeof import->image_folder, "Proj");
    free(import->stem);
    import->stem = strdup(import->folder[1] ? path_name(import->folder) : "scan");
    char *other_path = NULL, *other = NULL;
    bool ok =
        (import->stem || OUT_OF_MEMORY(error, "a name")) &&
        (is_about_xml ? parse_settings(text, &settings, import, error) : parse_poses(text, import, error)) &&
        import_find_sibling(import, "", is_about_xml ? "geom.csv" : "unireconstruction.xml", &other_path,
                            error);
    if (ok && other_path)
        ok = words_read_file(other_path, &other, error) &&
             ((is_about_xml ? parse_poses(other, import, error)
                            : parse_settings(other, &settings, import, error)) ||
              WITHIN(error, "%s", other_path));
    free(other);
    free(other_path);
    return ok && settle(&settings, is_about_xml, import, error);
}

/* geom.csv gives the detector's edges, so its pixels follow from the images however they were binned. */
static bool meet_image(const struct image_page *first, struct import *import, struct error *error)
{
    if (!import->poses)
        return true;
    const int columns = first->format.columns, rows = first->format.rows;
    const double pixel_mm[2] = {vector_length(import->poses->column) / columns,
                                vector_length(import->poses->row) / rows};
    if (fabs(pixel_mm[1] / pixel_mm[0] - 1) > 0.02 && (columns != import->columns || rows != import->rows))
        return REFUSE(
            error,
            "geom.csv describes a detector of %.5g x %.5g mm, which %s with %d x %d pixels cannot fill",
            pixel_mm[0] * columns, pixel_mm[1] * rows, first->path, columns, rows);
    if (import->columns && abs(columns - import->columns) > 0.01 * columns)
        import_remark(
            import, NOTE_WARNING,
            "the images have pixels of %.5g mm by geom.csv, and not the %.5g mm that voxelSize implies",
            pixel_mm[0], import->scanner.pixel_mm[0]);
    if (import->scanner.pixel_mm[0] == 0)
        memcpy(import->scanner.pixel_mm, pixel_mm, sizeof pixel_mm);
    const double offset_px = isnan(import->stated.axis_offset_px) ? 0 : import->stated.axis_offset_px;
    for (int i = 0; i < import->entry_count; i++) {
        struct pose *pose = &import->poses[i];
        pose->column = vector_scale(pose->column, 1.0 / columns);
        pose->row = vector_scale(pose->row, 1.0 / rows);
        pose->middle = vector_step(pose->middle, -offset_px, pose->column);
    }
    return true;
}

const struct importer rx_solutions_importer = {"RX Solutions", (const char *const[]){".xml", ".csv", NULL},
                                               recognises, read_rx_solutions, meet_image};
