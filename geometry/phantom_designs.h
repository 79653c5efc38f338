/* The built-in phantoms. docs/validation.md describes them. */
#ifndef FDK_GEOMETRY_PHANTOM_DESIGNS_H
#define FDK_GEOMETRY_PHANTOM_DESIGNS_H

#include "geometry/orbit.h"
#include "geometry/phantom.h"

enum phantom_kind { PHANTOM_SHEPP_LOGAN, PHANTOM_DEFRISE, PHANTOM_QUALITY, PHANTOM_LIST };

enum { MOST_DESIGN_SHAPES = 10 };

/* Every design keeps within this share of the field's radius. */
#define DESIGN_REACH 0.9

/* As a config names it; "list" for the user's own. */
const char *phantom_kind_name(enum phantom_kind kind);

/* Scales a design to the field, with attenuations such that its densest ray keeps about a tenth of the light.
 * Returns the number of shapes. */
int phantom_design(enum phantom_kind kind, const struct field_of_view *field,
                   struct shape shapes[MOST_DESIGN_SHAPES]);

#endif
