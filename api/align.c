/* Measures the centre of rotation, the axis tilt and the direction. */
#include "api/operations.h"
#include "job/autos.h"
#include "job/prepare.h"

static void print_estimate(struct session *session, const char *key, const struct estimate *estimate,
                           struct short_text stated)
{
    if (estimate->is_confident)
        SESSION_PRINT(session, "%-16s %.3f +- %.3f%s", key, estimate->value, estimate->uncertainty,
                      stated.text);
    else
        SESSION_PRINT(session, "%-16s not found from the projections; %g is kept%s", key, estimate->value,
                      stated.text);
}

cJSON *alignment_tell(const struct geometry_config *geometry, const struct alignment *found,
                      struct session *session)
{
    const char *direction = direction_word(found->direction);
    print_estimate(session, "axis_offset_px", &found->axis_offset_px,
                   autos_beside_number(geometry, geometry->stated.axis_offset_px));
    print_estimate(session, "axis_tilt_deg", &found->axis_tilt_deg,
                   autos_beside_number(geometry, geometry->stated.axis_tilt_deg));
    SESSION_PRINT(session,
                  found->is_direction_confident ? "%-16s \"%s\"%s"
                                                : "%-16s not found from the projections; \"%s\" is kept%s",
                  "direction", direction, autos_beside_direction(geometry).text);

    cJSON *confident = json_with(cJSON_CreateObject(), "axis_offset_px",
                                 cJSON_CreateBool(found->axis_offset_px.is_confident));
    confident = json_with(confident, "axis_tilt_deg", cJSON_CreateBool(found->axis_tilt_deg.is_confident));
    confident = json_with(confident, "direction", cJSON_CreateBool(found->is_direction_confident));
    cJSON *uncertainty =
        json_with(cJSON_CreateObject(), "axis_offset_px", json_number(found->axis_offset_px.uncertainty));
    uncertainty = json_with(uncertainty, "axis_tilt_deg", json_number(found->axis_tilt_deg.uncertainty));

    cJSON *result = json_with_number(cJSON_CreateObject(), "axis_offset_px", found->axis_offset_px.value);
    result = json_with_number(result, "axis_tilt_deg", found->axis_tilt_deg.value);
    result = json_with(result, "direction", cJSON_CreateString(direction));
    return json_with(json_with(result, "confident", confident), "uncertainty", uncertainty);
}

bool operation_align(const struct config *config, const struct operands *operands, struct session *session,
                     cJSON **result, struct error *error)
{
    struct job job;
    struct alignment found;
    const struct job_supplies supplies = {.inputs = operands->supplies.inputs, .skips_devices = true};
    const bool ok = job_open(config, supplies, &session->observer, &job, error) &&
                    autos_measure_alignment(&job, &found, error);
    if (ok)
        *result = alignment_tell(&config->geometry, &found, session);
    job_free(&job);
    return ok;
}
