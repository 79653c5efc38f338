#include "geometry/phantom_designs.h"

#include "core/size.h"

#include <string.h>

const char *phantom_kind_name(enum phantom_kind kind)
{
    static const char *const NAMES[] = {"shepp-logan", "defrise", "quality", "list"};
    return NAMES[kind];
}

/* Each design is drawn for a field of radius 1 about the origin, which reaches `height` up and down. */

/* The shapes of Kak and Slaney's 3D phantom, with the higher contrasts that are usual for display. */
static int draw_shepp_logan(struct shape *shapes)
{
    static const struct shape head[] = {
        {{0, 0, 0}, {0.69, 0.92, 0.9}, 0, 1, SHAPE_ELLIPSOID, "skull"},
        {{0, 0, 0}, {0.6624, 0.874, 0.88}, 0, -0.8, SHAPE_ELLIPSOID, "brain"},
        {{-0.22, 0, -0.25}, {0.41, 0.16, 0.21}, 108, -0.2, SHAPE_ELLIPSOID, "large ventricle"},
        {{0.22, 0, -0.25}, {0.31, 0.11, 0.22}, 72, -0.2, SHAPE_ELLIPSOID, "small ventricle"},
        {{0, 0.35, -0.25}, {0.21, 0.25, 0.5}, 0, 0.2, SHAPE_ELLIPSOID, "large tumour"},
        {{0, 0.1, -0.25}, {0.046, 0.046, 0.046}, 0, 0.2, SHAPE_ELLIPSOID, "round tumour"},
        {{-0.08, -0.65, -0.25}, {0.046, 0.023, 0.02}, 0, 0.1, SHAPE_ELLIPSOID, "left speck"},
        {{0.06, -0.65, -0.25}, {0.046, 0.023, 0.02}, 90, 0.1, SHAPE_ELLIPSOID, "right speck"},
        {{0.06, -0.105, 0.625}, {0.056, 0.04, 0.1}, 90, 0.2, SHAPE_ELLIPSOID, "upper tumour"},
        {{0, 0.1, 0.625}, {0.056, 0.056, 0.1}, 0, -0.2, SHAPE_ELLIPSOID, "upper cavity"},
    };
    memcpy(shapes, head, sizeof head);
    return COUNT_OF(head);
}

/* A field of a few rows has no room for end faces, so there cylinders run through it. */
static double cylinder_half_height(double height)
{
    return fmax(0.9 * height, 0.08);
}

static struct shape rod(const char *name, double distance, double angle_deg, double radius, double height,
                        double attenuation)
{
    const struct vector place = vector_turn((struct vector){distance, 0, 0}, to_radians(angle_deg));
    return (struct shape){{place.x, place.y, 0},
                          {radius, radius, cylinder_half_height(height)},
                          0,
                          attenuation,
                          SHAPE_CYLINDER,
                          name};
}

/* `level` runs from -1 at the field's bottom to 1 at its top. */
static struct shape bead(const char *name, double distance, double angle_deg, double level, double height,
                         double attenuation)
{
    struct shape shape = rod(name, distance, angle_deg, 0.07, height, attenuation);
    shape.kind = SHAPE_ELLIPSOID;
    shape.center_mm[2] = level * height;
    shape.radii_mm[2] = fmin(shape.radii_mm[0], 0.3 * height);
    return shape;
}

/* The discs alone would look the same in any mirror, and have no edge that crosses the pixel grid. */
static int draw_defrise(double height, struct shape *shapes)
{
    static const char *const DISCS[] = {"disc -3", "disc -2", "disc -1", "middle disc",
                                        "disc 1",  "disc 2",  "disc 3"};
    const double filled = 0.6, pitch = 2 * 0.9 * height / (COUNT_OF(DISCS) - 1 + filled);
    int count = 0;
    for (; count < COUNT_OF(DISCS); count++)
        shapes[count] = (struct shape){{0, 0, (count - (COUNT_OF(DISCS) - 1) / 2.0) * pitch},
                                       {0.5, 0.5, filled * pitch / 2},
                                       0,
                                       1,
                                       SHAPE_CYLINDER,
                                       DISCS[count]};
    shapes[count++] = rod("edge rod", 0.75, 35, 0.15, height, 1);
    shapes[count++] = bead("top marker", 0.75, 160, 0.45, height, 1);
    return count;
}

static int draw_quality(double height, struct shape *shapes)
{
    const double distance = 0.52;
    const struct shape parts[] = {
        rod("water", 0, 0, 0.8, height, 1),
        /* Off the diagonal, its voxels lie at twice as many distances from the wall. */
        rod("edge rod", distance, 43, 0.17, height, 1),
        rod("air rod", distance, 135, 0.13, height, -1),
        rod("light rod", distance, 180, 0.13, height, -0.1),
        rod("heavy rod", distance, 270, 0.13, height, 0.2),
        rod("dense rod", distance, 315, 0.13, height, 0.5),
        bead("right marker", distance, 0, 0, height, 2),
        bead("top marker", distance, 90, 0.45, height, 2),
        bead("low marker", distance, 225, -0.25, height, 2),
    };
    memcpy(shapes, parts, sizeof parts);
    return COUNT_OF(parts);
}

static double to_one_digit(double value)
{
    const double decade = pow(10, floor(log10(value)));
    return round(value / decade) * decade;
}

int phantom_design(enum phantom_kind kind, const struct field_of_view *field,
                   struct shape shapes[MOST_DESIGN_SHAPES])
{
    const double height = (field->top_mm - field->bottom_mm) / 2 / field->radius_mm;
    const double scale_mm = (kind == PHANTOM_SHEPP_LOGAN ? DESIGN_REACH : 1) * field->radius_mm;
    const double per_mm = to_one_digit((kind == PHANTOM_SHEPP_LOGAN ? 4
                                        : kind == PHANTOM_DEFRISE   ? 2
                                                                    : 1) /
                                       scale_mm);
    const int count = kind == PHANTOM_SHEPP_LOGAN ? draw_shepp_logan(shapes)
                      : kind == PHANTOM_DEFRISE   ? draw_defrise(height, shapes)
                                                  : draw_quality(fmin(height, 1), shapes);
    for (int i = 0; i < count; i++) {
        for (int axis = 0; axis < 3; axis++) {
            shapes[i].center_mm[axis] *= scale_mm;
            shapes[i].radii_mm[axis] *= scale_mm;
        }
        shapes[i].center_mm[2] += (field->bottom_mm + field->top_mm) / 2;
        shapes[i].attenuation_per_mm *= per_mm;
    }
    return count;
}
