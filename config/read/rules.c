/* The rules between keys: which are required, and which contradict each other. */
#include "config/read/reader.h"

#include "io/image/image.h"

#include <stdio.h>

static void set_faulty_key(struct reader *reader, const char *name, const char *other_key)
{
    snprintf(reader->place, sizeof reader->place, "%s", name);
    reader->other_key = other_key;
}

static bool check_poses_stand_alone(struct reader *reader)
{
    const struct geometry_config *geometry = &reader->config->geometry;
    if (!geometry_has_poses(geometry))
        return true;
    const char *poses = geometry->has_vectors ? "geometry.vectors" : "geometry.matrices";
    if (geometry->has_vectors && geometry->has_matrices) {
        set_faulty_key(reader, "geometry.matrices", poses);
        return REFUSE(reader->error, "cannot be used with %s; keep one of them", poses);
    }
    for (const struct key *key = config_keys; key->name; key++) {
        const cJSON *value = json_find(reader->config->document, key->name);
        if (key->rigid_only && value && !json_is_word(value, "as-given")) {
            set_faulty_key(reader, key->name, poses);
            return REFUSE(
                reader->error,
                "cannot be used with %s, which gives each projection's whole geometry; remove one of them",
                poses);
        }
    }
    return true;
}

static bool check_trajectory(struct reader *reader)
{
    const struct geometry_config *geometry = &reader->config->geometry;
    const struct scanner *scanner = &geometry->scanner;
    const bool is_parallel = geometry->beam == BEAM_PARALLEL, has_feed = geometry->feed_mm_per_turn != 0;
    const struct {
        bool holds;
        const char *key, *other, *reason;
    } conflicts[] = {
        {has_feed && geometry->has_heights, "heights_mm", "geometry.feed_mm_per_turn",
         "gives the heights too"},
        {has_feed && scanner->laminography_deg != 0, "feed_mm_per_turn", "geometry.laminography_deg",
         "needs one circle"},
        {geometry->has_heights && scanner->laminography_deg != 0, "heights_mm", "geometry.laminography_deg",
         "needs one circle"},
        {is_parallel && scanner->source_to_axis_mm > 0, "source_to_axis_mm", "geometry.beam",
         "is parallel, and has no source"},
        {is_parallel && scanner->source_to_detector_mm > 0, "source_to_detector_mm", "geometry.beam",
         "is parallel, and has no source"},
        {is_parallel && scanner->detector_shape == DETECTOR_ARC, "detector_shape", "geometry.beam",
         "is parallel, and has no source to bend an arc about"},
        {is_parallel && geometry->has_matrices, "matrices", "geometry.beam",
         "is parallel, and takes geometry.vectors"},
    };
    for (int i = 0; i < COUNT_OF(conflicts); i++)
        if (conflicts[i].holds) {
            set_faulty_key(reader, text_short("geometry.%s", conflicts[i].key).text, conflicts[i].other);
            return REFUSE(reader->error, "cannot be used with %s, which %s; remove one of them",
                          conflicts[i].other, conflicts[i].reason);
        }
    return true;
}

/* NULL if the key is not required; otherwise the words, perhaps none, that follow "is missing". */
static const char *reason_needed(const struct config *config, const struct config_request *request,
                                 enum need need)
{
    const enum config_purpose purpose = request->purpose;
    const struct geometry_config *geometry = &config->geometry;
    switch (need) {
    case NEED_WITHOUT_ARRAY:
        return request->has_projections || (purpose == PURPOSE_SIMULATE && request->returns_arrays) ? NULL
                                                                                                    : "";
    case NEED_WITHOUT_POSES:
        return geometry_has_poses(geometry) ? NULL : "";
    case NEED_FOR_RIGID_CONE:
        return geometry_has_poses(geometry) || geometry->beam == BEAM_PARALLEL ? NULL : "";
    case NEED_WITHOUT_VECTORS:
        return geometry->has_vectors ? NULL : geometry->has_matrices ? ", and matrices do not hold it" : "";
    case NEED_TO_RECONSTRUCT:
        return purpose == PURPOSE_RECONSTRUCT && !request->returns_arrays ? "" : NULL;
    case NEED_TO_SIMULATE:
        return purpose == PURPOSE_SIMULATE ? ", and a simulation needs it" : NULL;
    case NEED_TO_COUNT_VIEWS:
        return purpose == PURPOSE_SIMULATE && angles_are_even(&geometry->angles)
                   ? ", and a simulation needs it unless the angles are listed"
                   : NULL;
    default:
        return NULL;
    }
}

static bool check_required(struct reader *reader, const struct config_request *request)
{
    for (const struct key *key = config_keys; key->name; key++) {
        const char *reason = reason_needed(reader->config, request, key->need);
        if (reason && !json_find(reader->config->document, key->name)) {
            set_faulty_key(reader, key->name, NULL);
            return REFUSE(reader->error, "is missing%s; expected %s", reason, key_form(key).text);
        }
    }
    return true;
}

static bool check_needed_keys(struct reader *reader)
{
    const cJSON *document = reader->config->document;
    for (const struct key *key = config_keys; key->name; key++)
        if (key->needs_key && json_find(document, key->name) && !json_find(document, key->needs_key)) {
            set_faulty_key(reader, key->name, key->needs_key);
            return REFUSE(reader->error, "has no effect without %s; remove it", key->needs_key);
        }
    return true;
}

/* Equal distances are allowed: they describe a virtual detector at the rotation axis. */
static bool check_distances(struct reader *reader)
{
    const struct scanner *scanner = &reader->config->geometry.scanner;
    if (scanner->source_to_detector_mm >= scanner->source_to_axis_mm)
        return true;
    set_faulty_key(reader, "geometry.source_to_detector_mm", "geometry.source_to_axis_mm");
    return REFUSE(reader->error,
                  "found %s, less than geometry.source_to_axis_mm (%s); the two are probably swapped. Both "
                  "are measured from the source",
                  text_exact(scanner->source_to_detector_mm).text,
                  text_exact(scanner->source_to_axis_mm).text);
}

static bool check_fields(struct reader *reader)
{
    const struct projections_config *projections = &reader->config->projections;
    const struct field_config *flats = &projections->flats, *darks = &projections->darks;
    const bool has_flats = flats->kind != FIELD_AUTO,
               has_darks = darks->kind == FIELD_IMAGES || darks->level != 0;
    if (projections->values != VALUES_INTENSITY && (has_flats || has_darks)) {
        set_faulty_key(reader, has_flats ? "projections.flats" : "projections.darks", "projections.values");
        return REFUSE(
            reader->error,
            "would be ignored, since projections.values is %s; remove it, or set the values to \"intensity\"",
            json_show(json_find(reader->config->document, "projections.values")).text);
    }
    if (flats->kind == FIELD_LEVEL && darks->kind == FIELD_LEVEL && flats->level <= darks->level) {
        set_faulty_key(reader, "projections.flats", "projections.darks");
        return REFUSE(reader->error, "found %s; expected a level above that of projections.darks (%s)",
                      text_exact(flats->level).text, text_exact(darks->level).text);
    }
    return true;
}

/* Larger images could be simulated, but not read. */
static bool check_detector(struct reader *reader)
{
    const int *size = reader->config->simulation.detector;
    if ((int64_t)size[0] * size[1] <= IMAGE_MOST_PIXELS)
        return true;
    set_faulty_key(reader, "simulation.detector", NULL);
    return REFUSE(reader->error, "found %d x %d pixels; expected at most %d in all", size[0], size[1],
                  IMAGE_MOST_PIXELS);
}

bool rules_check_arrays(struct reader *reader, const struct config_request *request)
{
    const struct {
        const char *key, *array;
        bool is_supplied;
    } replaced[] = {
        {"scanner", "projections", request->has_projections},
        {"projections.files", "projections", request->has_projections},
        {"projections.raw", "projections", request->has_projections},
        {"projections.allow_gaps", "projections", request->has_projections},
        {"projections.flats", "flat fields", request->has_flats},
        {"projections.darks", "dark fields", request->has_darks},
    };
    cJSON *document = reader->config->document;
    for (int i = 0; i < COUNT_OF(replaced); i++) {
        const struct key *key = key_find(replaced[i].key);
        const cJSON *value = json_find(document, key->name);
        if (!replaced[i].is_supplied || !value || (key->kind == &kind_switch && cJSON_IsFalse(value)))
            continue;
        if (!cJSON_IsNull(value)) {
            set_faulty_key(reader, key->name, NULL);
            return REFUSE(reader->error,
                          "would be ignored, since the %s are given as an array; give only one of the two",
                          replaced[i].array);
        }
        cJSON *object =
            key_is_in(key, "") ? document : cJSON_GetObjectItemCaseSensitive(document, "projections");
        cJSON_DeleteItemFromObjectCaseSensitive(object, key_leaf(key));
    }
    return true;
}

bool rules_check(struct reader *reader, const struct config_request *request)
{
    return check_poses_stand_alone(reader) && check_trajectory(reader) && check_required(reader, request) &&
           check_needed_keys(reader) && check_distances(reader) && check_fields(reader) &&
           check_detector(reader);
}
