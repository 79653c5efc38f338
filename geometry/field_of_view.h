/* The default volume for a scan's field of view, its mask, and the warnings about an unusual orbit. */
#ifndef FDK_GEOMETRY_FIELD_OF_VIEW_H
#define FDK_GEOMETRY_FIELD_OF_VIEW_H

#include "core/observer.h"
#include "geometry/mask.h"
#include "geometry/orbit.h"

#include <stddef.h>

/* A volume as it was asked for. */
struct volume_request {
    struct grid grid; /* zero where not given */
    bool has_voxel, has_size, has_center;
    bool is_scanner_box; /* size and centre are both a scanner's file's, and may yet lose unmeasured slices */
    bool mask;
};

/* Fills in what the request leaves open from the field of view, and refuses an impossible volume. */
bool field_resolve_volume(const struct orbit *orbit, const struct observer *observer,
                          struct volume_request *volume, struct error *error);

/* The part of space whose voxels are computed: all of it, without a mask. */
struct field_of_view field_computed(const struct orbit *orbit, const struct volume_request *volume);

/* For a resolved volume. Free the mask whether or not this succeeds. */
bool field_create_mask(const struct orbit *orbit, const struct volume_request *volume, struct mask *mask,
                       struct error *error);

/* Warns of a fan or a cone that is probably mistyped, and of an offset detector with too little overlap. */
void field_warn_of_detector(const struct orbit *orbit, const struct observer *observer);

/* Appends, for example, "short scan of 199 degrees, uneven angles". */
void field_describe_orbit(const struct orbit *orbit, char *text, size_t capacity);

/* Refuses a helix that is too short to have a field of view. */
bool field_check_height(const struct orbit *orbit, struct error *error);

/* The radius of the field of view, or that of an unmasked volume if it is larger. */
double field_reached_radius_mm(const struct orbit *orbit, const struct volume_request *volume);

#endif
