/* Writes ITK's MetaImage with the voxels after the header. It is read like any other stack of images. */
#include "io/volume/voxel_array.h"

#include <inttypes.h>
#include <stdlib.h>

static void compose(const struct volume_draft *draft, uint64_t stream_bytes, struct header *header)
{
    static const char *const types[] = {[VOXEL_FLOAT32] = "MET_FLOAT",
                                        [VOXEL_UINT16] = "MET_USHORT",
                                        [VOXEL_UINT8] = "MET_UCHAR",
                                        [VOXEL_INT16] = "MET_SHORT"};
    const struct volume_target *target = &draft->target;
    const struct grid *grid = &target->grid;
    const struct encoding *encoding = &target->encoding;
    const struct grid_frame frame = grid_frame_of(grid);
    header_add(header, "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = %s\n",
               HOST_IS_BIG_ENDIAN ? "True" : "False");
    if (target->compress)
        header_add(header, "CompressedData = True\nCompressedDataSize = %" PRIu64 "\n", stream_bytes);
    else
        header_add(header, "CompressedData = False\n");
    header_add(header, "TransformMatrix = %s %s %s\nOffset = %s\n", triple_text(frame.axes[0], " ").text,
               triple_text(frame.axes[1], " ").text, triple_text(frame.axes[2], " ").text,
               triple_text(frame.origin_mm, " ").text);
    /* MetaImage names the side that each axis comes from, so this is LPS. */
    if (!grid_is_turned(grid))
        header_add(header, "AnatomicalOrientation = RAI\n");
    header_add(header, "ElementSpacing = %s\nDimSize = %d %d %d\n", triple_text(grid->voxel_mm, " ").text,
               grid->size[0], grid->size[1], grid->size[2]);
    if (encoding_is_scaled(encoding))
        header_add(header, "ElementToIntensityFunctionSlope = %s\nElementToIntensityFunctionOffset = %s\n",
                   number_text(encoding_slope(encoding)).text,
                   number_text(encoding_intercept(encoding)).text);
    notes_add(header, " = ", encoding);
    header_add(header, "ElementType = %s\nElementDataFile = LOCAL\n", types[encoding->type]);
}

static const struct array_style style = {STREAM_ZLIB, compose, false};

static bool read_facts(const struct image_page *first, struct volume_facts *facts, struct error *error)
{
    const char *path = first->path;
    struct image_placement placement;
    char *text = NULL;
    if (!image_read_placement(path, &placement, error) || !header_text_read(path, &text, error))
        return false;
    const char *last_value = header_exact_value(text, "ElementDataFile");
    if (last_value)
        text[last_value - text] = '\0';
    double steps_mm[3][3];
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < 3; i++)
            steps_mm[axis][i] = placement.spacing_mm[axis] * placement.direction[axis][i];
    facts_set_steps(facts, steps_mm, placement.origin_mm);
    const bool ok = notes_read(path, text, facts, error);
    free(text);
    return ok;
}

const struct volume_format metaimage_format = {
    .name = "MetaImage",
    .endings = {".mha"},
    WRITTEN_AS_ARRAY(style),
    .read_image_facts = read_facts,
};
