/* RTK's geometry file. It names no images, and their pitch and origin stand in their own header. */
#include "config/scanner/import.h"
#include "config/scanner/xml.h"

#include <stdio.h>
#include <string.h>

#define ROOT "RTKThreeDCircularGeometry"

enum parameter {
    TO_AXIS,
    TO_DETECTOR,
    GANTRY_ANGLE,
    OUT_OF_PLANE_ANGLE,
    IN_PLANE_ANGLE,
    SOURCE_X,
    SOURCE_Y,
    DETECTOR_X,
    DETECTOR_Y,
    DETECTOR_RADIUS,
    PARAMETER_COUNT
};

static const char *const NAMES[PARAMETER_COUNT] = {"SourceToIsocenterDistance",
                                                   "SourceToDetectorDistance",
                                                   "GantryAngle",
                                                   "OutOfPlaneAngle",
                                                   "InPlaneAngle",
                                                   "SourceOffsetX",
                                                   "SourceOffsetY",
                                                   "ProjectionOffsetX",
                                                   "ProjectionOffsetY",
                                                   "RadiusCylindricalDetector"};

static bool recognises(const char *text)
{
    return strcasestr(text, "<" ROOT);
}

static bool read_parameters(const struct xml_node *parent, double *values, struct import *import,
                            struct error *error)
{
    for (const struct xml_node *node = parent->child; node; node = node->next) {
        int i = 0;
        while (i < PARAMETER_COUNT && !xml_is(node, NAMES[i]))
            i++;
        if (i < PARAMETER_COUNT && !xml_number(node, &values[i], error))
            return false;
        if (i == PARAMETER_COUNT && !xml_is(node, "Projection") && !xml_is(node, "Matrix") &&
            !xml_is(node, "version") && !strstr(import->unused, node->name))
            import_report_unused(import, node->name, node->text);
    }
    return true;
}

static void turn_pair(double *from, double *to, double angle_deg)
{
    const struct vector turned = vector_turn((struct vector){*from, *to, 0}, to_radians(angle_deg));
    *from = turned.x;
    *to = turned.y;
}

/* From the gantry's frame to ours. */
static struct vector placed(const double *values, struct vector vector)
{
    turn_pair(&vector.x, &vector.y, values[IN_PLANE_ANGLE]);
    turn_pair(&vector.y, &vector.z, values[OUT_OF_PLANE_ANGLE]);
    turn_pair(&vector.z, &vector.x, values[GANTRY_ANGLE]);
    return vector_from_y_up(vector);
}

/* Until the images are met, the detector's coordinates in mm stand for its pixels. */
static struct pose pose_of(const double *values)
{
    return (struct pose){placed(values, (struct vector){values[SOURCE_X], values[SOURCE_Y], values[TO_AXIS]}),
                         placed(values, (struct vector){values[DETECTOR_X], values[DETECTOR_Y],
                                                        values[TO_AXIS] - values[TO_DETECTOR]}),
                         placed(values, (struct vector){1, 0, 0}), placed(values, (struct vector){0, 1, 0})};
}

/* The matrix says it all again, and so shows an edit that went half way. One point beside the axis tells. */
static bool matrix_agrees(const struct xml_node *node, const struct pose *pose)
{
    char text[1024];
    snprintf(text, sizeof text, "%s", node->text);
    const double reach_mm = 0.1 * pose_radius_mm(pose),
                 point[4] = {reach_mm, 0.5 * reach_mm, 0.7 * reach_mm, 1};
    double mapped[3] = {0, 0, 0}, number = 0;
    int count = 0;
    for (char *rest = text, *word; (word = strsep(&rest, " \t\n"));) {
        if (word[0] && (count == 12 || !words_number(word, &number)))
            return false;
        if (word[0]) {
            mapped[count / 4] += number * point[count % 4];
            count++;
        }
    }
    const struct projector projector = pose_projector(pose);
    const struct detector_point own =
        projector_map(&projector, vector_from_y_up((struct vector){point[0], point[1], point[2]}));
    return count == 12 &&
           hypot(mapped[0] / mapped[2] - own.column_px, mapped[1] / mapped[2] - own.row_px) < 1e-3 * reach_mm;
}

static bool read_view(const struct xml_node *node, double *values, struct pose *pose, struct import *import,
                      struct error *error)
{
    if (!read_parameters(node, values, import, error))
        return false;
    if (values[TO_AXIS] <= 0 || values[TO_DETECTOR] < 0)
        return REFUSE(error, "line %d: the projection needs a %s and a %s above 0", node->line,
                      NAMES[TO_AXIS], NAMES[TO_DETECTOR]);
    if (values[TO_DETECTOR] == 0)
        import_obstruct(import, "%s is 0: this is a parallel-beam scan, not a cone-beam one",
                        NAMES[TO_DETECTOR]);
    if (values[DETECTOR_RADIUS] != 0)
        import_obstruct(import, "%s is %g mm: the detector is curved, and only flat ones are supported",
                        NAMES[DETECTOR_RADIUS], values[DETECTOR_RADIUS]);
    import->scanner.source_to_axis_mm += values[TO_AXIS];
    import->scanner.source_to_detector_mm += values[TO_DETECTOR];
    *pose = pose_of(values);
    return true;
}

static bool read_tree(const struct xml_node *root, struct import *import, struct error *error)
{
    for (const struct xml_node *node = root->child; node; node = node->next)
        import->view_count += xml_is(node, "Projection");
    if (!xml_is(root, ROOT) || import->view_count == 0)
        return REFUSE(error, "expected <" ROOT "> with a <Projection> for each view");
    double shared[PARAMETER_COUNT] = {0};
    if (!read_parameters(root, shared, import, error) ||
        !import_reserve(import, import->view_count, true, error))
        return false;
    int view = 0, doubtful_line = 0;
    for (const struct xml_node *node = root->child; node; node = node->next) {
        if (!xml_is(node, "Projection"))
            continue;
        double values[PARAMETER_COUNT];
        memcpy(values, shared, sizeof values);
        struct pose *pose = &import->poses[view++];
        if (!read_view(node, values, pose, import, error))
            return false;
        const struct xml_node *matrix = xml_find(node, "Matrix");
        if (matrix && !doubtful_line && !import->obstacle[0] && !matrix_agrees(matrix, pose))
            doubtful_line = matrix->line;
    }
    if (doubtful_line)
        import_remark(import, NOTE_WARNING,
                      "the Matrix in line %d contradicts its view's parameters, which are used",
                      doubtful_line);
    import->scanner.source_to_axis_mm /= view;
    import->scanner.source_to_detector_mm /= view;
    import->stated.is_calibrated = true;
    import_follow_sources(import);
    return true;
}

static bool read_rtk(char *text, struct import *import, struct error *error)
{
    struct xml_node *root = NULL;
    const bool ok = xml_parse(text, &root, error) && read_tree(root, import, error);
    xml_free(root);
    return ok;
}

/* Images without a placement of their own are centred, as RTK's tools centre theirs. */
static bool find_placement(const struct image_page *first, struct import *import,
                           struct image_placement *placement, struct error *error)
{
    if (text_ends_with(first->path, ".mha") || text_ends_with(first->path, ".mhd"))
        return image_read_placement(first->path, placement, error);
    const double *pixel_mm = import->user_pixel_mm;
    if (pixel_mm[0] == 0)
        return REFUSE(error, "neither it nor %s tells the pixels' size; give geometry.pixel_mm", first->path);
    *placement = (struct image_placement){
        {pixel_mm[0], pixel_mm[1]},
        {-pixel_mm[0] * (first->format.columns - 1) / 2, -pixel_mm[1] * (first->format.rows - 1) / 2},
        {{1, 0, 0}, {0, 1, 0}}};
    import_remark(import, NOTE_NOTICE,
                  "the images have no origin, so their middle is taken for the detector's (0, 0)");
    return true;
}

static struct vector on_detector(const struct pose *pose, const double coordinates[2], double factor)
{
    return vector_step(vector_scale(pose->column, factor * coordinates[0]), factor * coordinates[1],
                       pose->row);
}

static bool meet_image(const struct image_page *first, struct import *import, struct error *error)
{
    struct image_placement placement;
    if (!find_placement(first, import, &placement, error))
        return false;
    const double to_middle_px[2] = {(first->format.columns - 1) / 2.0, (first->format.rows - 1) / 2.0};
    for (int i = 0; i < import->entry_count; i++) {
        const struct pose *pose = &import->poses[i];
        const struct pose at_first_pixel = {
            pose->source, vector_step(pose->middle, 1, on_detector(pose, placement.origin_mm, 1)),
            on_detector(pose, placement.direction[0], placement.spacing_mm[0]),
            on_detector(pose, placement.direction[1], placement.spacing_mm[1])};
        import->poses[i] = pose_windowed(at_first_pixel, to_middle_px, 1);
    }
    memcpy(import->scanner.pixel_mm, placement.spacing_mm, sizeof import->scanner.pixel_mm);
    /* RTK takes floats for line integrals, and whole numbers for counts. */
    import->is_attenuation = strncmp(first->format.stored_type, "float", strlen("float")) == 0;
    return true;
}

const struct importer rtk_importer = {"RTK", (const char *const[]){".xml", NULL}, recognises, read_rtk,
                                      meet_image};
