/* The projector of the public interface: a forward model for a config's geometry and volume, applied to the
 * caller's arrays. */
#ifndef FDK_API_PROJECTOR_H
#define FDK_API_PROJECTOR_H

#include "api/session.h"
#include "include/fdkrecon.h"

struct array_projector;

/* Reads the session's config. `shape` is that of the projections: their number, rows and columns. The devices
 * are opened by the first call, which shows where the arrays are. */
bool array_projector_create(struct session *session, const int64_t shape[3], bool is_exact,
                            struct array_projector **result, struct error *error);

/* Takes NULL. */
void array_projector_destroy(struct array_projector *projector);

/* A packed array of floats without data. */
fdk_array array_projector_volume(const struct array_projector *projector);

/* The volume as it is used; NULL if memory is out. */
cJSON *array_projector_json(const struct array_projector *projector);

enum projector_step { STEP_FORWARD, STEP_ADJOINT, STEP_FBP, STEP_FBP_ADJOINT };

bool array_projector_apply(struct array_projector *projector, enum projector_step step,
                           const fdk_array *input, const fdk_array *output, const struct observer *observer,
                           struct error *error);

#endif
