/* Writes the JSON that describes an OME-Zarr. It holds no text from outside, so nothing needs escaping. */
#include "io/file/deflate.h"
#include "io/volume/formats/zarr.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_DOCUMENT_BYTES = 16 << 10 };

/* Frees `path`. */
static bool save(const struct volume_draft *draft, char *path, const char *text, struct error *error)
{
    int descriptor = -1;
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) && output_create(path, &descriptor, error) &&
                    draft_close_file(draft, descriptor, path,
                                     output_write(descriptor, path, 0, text, strlen(text), error), error);
    free(path);
    return ok;
}

static bool save_array(const struct volume_draft *draft, int level, struct error *error)
{
    const struct zarr_array array = zarr_level(&draft->target, level);
    const enum voxel_type type = draft->target.encoding.type;
    const char *order = array.voxel_bytes == 1 ? "|" : HOST_IS_BIG_ENDIAN ? ">" : "<";
    struct header json = {0};
    header_add(&json, "{\n  \"zarr_format\": 2,\n  \"shape\": [%d, %d, %d],\n  \"chunks\": [%d, %d, %d],\n",
               array.size[2], array.size[1], array.size[0], array.chunk[2], array.chunk[1], array.chunk[0]);
    header_add(&json, "  \"dtype\": \"%s%c%zu\",\n  \"compressor\": {\"id\": \"zlib\", \"level\": %d},\n",
               order,
               type == VOXEL_FLOAT32 ? 'f'
               : type == VOXEL_INT16 ? 'i'
                                     : 'u',
               array.voxel_bytes, draft->target.compress ? DEFLATE_LEVEL : 0);
    header_add(&json, "  \"fill_value\": 0,\n  \"order\": \"C\",\n  \"filters\": null,\n"
                      "  \"dimension_separator\": \"/\"\n}\n");
    return save(draft, text_format("%s/%d/.zarray", draft->output.path, level), json.text, error);
}

/* A coarse voxel lies in the middle of the fine ones that it stands for. An axis of one voxel stays put. */
static void add_dataset(char *text, const struct volume_target *target, int level)
{
    const struct grid *grid = &target->grid;
    double scale_mm[3], translation_mm[3];
    for (int axis = 0; axis < 3; axis++) {
        double factor = 1;
        for (int finer = 0; finer < level; finer++)
            factor *= zarr_level(target, finer).size[axis] > 1 ? 2 : 1;
        scale_mm[2 - axis] = factor * grid->voxel_mm[axis];
        translation_mm[2 - axis] = grid_position_mm(grid, axis, (factor - 1) / 2);
    }
    text_append(text, LONGEST_DOCUMENT_BYTES,
                "%s\n      {\"path\": \"%d\", \"coordinateTransformations\": [\n"
                "        {\"type\": \"scale\", \"scale\": [%s]},\n"
                "        {\"type\": \"translation\", \"translation\": [%s]}]}",
                level ? "," : "", level, triple_text(scale_mm, ", ").text,
                triple_text(translation_mm, ", ").text);
}

static void add_multiscales(char *text, const struct volume_target *target)
{
    text_append(text, LONGEST_DOCUMENT_BYTES,
                "  \"multiscales\": [{\n    \"version\": \"0.4\",\n    \"name\": \"attenuation\",\n"
                "    \"type\": \"mean\",\n    \"axes\": [");
    for (int axis = 2; axis >= 0; axis--)
        text_append(text, LONGEST_DOCUMENT_BYTES,
                    "\n      {\"name\": \"%c\", \"type\": \"space\", \"unit\": \"millimeter\"}%s",
                    "xyz"[axis], axis ? "," : "],\n    \"datasets\": [");
    for (int level = 0; level < zarr_level_count(target); level++)
        add_dataset(text, target, level);
    text_append(text, LONGEST_DOCUMENT_BYTES, "]\n  }],\n");
}

/* The window is in stored numbers. Its `min` and `max` are the ends of a viewer's slider. */
static void add_rendering(char *text, const struct volume_draft *draft)
{
    const enum voxel_type type = draft->target.encoding.type;
    const double *range = draft->display_range;
    const bool is_float = type == VOXEL_FLOAT32;
    text_append(text, LONGEST_DOCUMENT_BYTES,
                "  \"omero\": {\n    \"rdefs\": {\"model\": \"greyscale\"},\n"
                "    \"channels\": [{\"label\": \"attenuation\", \"color\": \"FFFFFF\", \"active\": true,\n"
                "      \"window\": {\"min\": %.9g, \"max\": %.9g, \"start\": %.9g, \"end\": %.9g}}]\n  },\n",
                is_float ? range[0] : voxel_type_least(type), is_float ? range[1] : voxel_type_greatest(type),
                range[0], range[1]);
}

static void add_notes(char *text, const struct encoding *encoding)
{
    text_append(text, LONGEST_DOCUMENT_BYTES, "  \"fdkrecon\": {\"version\": %d, \"value_unit\": \"%s\"",
                NOTES_VERSION, encoding_unit(encoding));
    if (encoding->water_per_mm > 0)
        text_append(text, LONGEST_DOCUMENT_BYTES, ", \"water_per_mm\": %s",
                    number_text(encoding->water_per_mm).text);
    if (encoding->type != VOXEL_FLOAT32)
        text_append(text, LONGEST_DOCUMENT_BYTES, ", \"value_range\": [%s, %s]",
                    number_text(encoding->range[0]).text, number_text(encoding->range[1]).text);
    text_append(text, LONGEST_DOCUMENT_BYTES, "}\n}\n");
}

bool zarr_write_metadata(const struct volume_draft *draft, struct error *error)
{
    for (int level = 0; level < zarr_level_count(&draft->target); level++)
        if (!save_array(draft, level, error))
            return false;
    char attributes[LONGEST_DOCUMENT_BYTES] = "{\n";
    add_multiscales(attributes, &draft->target);
    add_rendering(attributes, draft);
    add_notes(attributes, &draft->target.encoding);
    return save(draft, text_format("%s/.zattrs", draft->output.path), attributes, error) &&
           save(draft, text_format("%s/.zgroup", draft->output.path), "{\"zarr_format\": 2}\n", error);
}
