/* NRRD with the voxels after the header. Our axes are declared as LPS, which ITK takes over unchanged. */
#include "io/volume/voxel_array.h"

#include <stdlib.h>
#include <string.h>

/* A type's first name is the one that is written. */
static const struct {
    const char *names[6];
    struct stored_type type;
} types[] = {
    [VOXEL_FLOAT32] = {{"float"}, {NUMBER_FLOAT, 32}},
    [VOXEL_UINT16] = {{"unsigned short", "ushort", "unsigned short int", "uint16", "uint16_t"},
                      {NUMBER_UNSIGNED, 16}},
    [VOXEL_UINT8] = {{"unsigned char", "uchar", "uint8", "uint8_t"}, {NUMBER_UNSIGNED, 8}},
    [VOXEL_INT16] = {{"short", "short int", "signed short", "signed short int", "int16", "int16_t"},
                     {NUMBER_SIGNED, 16}},
    {{"double"}, {NUMBER_FLOAT, 64}},
    {{"int", "signed int", "int32", "int32_t"}, {NUMBER_SIGNED, 32}},
};

static void compose(const struct volume_draft *draft, uint64_t stream_bytes, struct header *header)
{
    (void)stream_bytes;
    const struct volume_target *target = &draft->target;
    const struct grid *grid = &target->grid;
    const struct encoding *encoding = &target->encoding;
    const struct grid_frame frame = grid_frame_of(grid);
    header_add(header, "NRRD0004\ntype: %s\ndimension: 3\nspace: left-posterior-superior\nsizes: %d %d %d\n",
               types[encoding->type].names[0], grid->size[0], grid->size[1], grid->size[2]);
    header_add(header, "space directions: (%s) (%s) (%s)\n", triple_text(frame.steps_mm[0], ",").text,
               triple_text(frame.steps_mm[1], ",").text, triple_text(frame.steps_mm[2], ",").text);
    header_add(header, "space origin: (%s)\nspace units: \"mm\" \"mm\" \"mm\"\n",
               triple_text(frame.origin_mm, ",").text);
    header_add(header, "kinds: domain domain domain\nendian: %s\nencoding: %s\n",
               HOST_IS_BIG_ENDIAN ? "big" : "little", target->compress ? "gzip" : "raw");
    /* To NRRD each stored number is a bin, and these are the outer edges of the first and the last. Teem 1.12
     * unquantizes signed numbers a whole range too low, so those have their scale in the notes alone. */
    if (encoding_is_scaled(encoding) && encoding->type != VOXEL_INT16)
        header_add(header, "old min: %s\nold max: %s\n",
                   number_text(encoding->range[0] - encoding_slope(encoding) / 2).text,
                   number_text(encoding->range[1] + encoding_slope(encoding) / 2).text);
    notes_add(header, ":=", encoding);
    header_add(header, "\n");
}

static const struct array_style style = {STREAM_GZIP, compose, false};

static bool find_type(const char *text, struct stored_type *type)
{
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int j = 0; j < COUNT_OF(types[i].names) && types[i].names[j]; j++)
            if (header_value_is(text, "type", types[i].names[j])) {
                *type = types[i].type;
                return true;
            }
    return false;
}

static bool is_space(const char *text, const char *name, const char *initials)
{
    return header_value_is(text, "space", name) || header_value_is(text, "space", initials);
}

static void read_placement(const char *text, struct volume_facts *facts)
{
    double numbers[9], steps_mm[3][3], origin_mm[3] = {0};
    const bool has_origin = header_numbers(text, "space origin", 3, origin_mm);
    if (!header_numbers(text, "space directions", 9, numbers)) {
        facts_set_spacing(facts, header_numbers(text, "spacings", 3, numbers) ? numbers : NULL, NULL);
        return;
    }
    const bool is_ras = is_space(text, "right-anterior-superior", "RAS");
    const double signs[3] = {is_ras ? -1 : 1,
                             is_ras || is_space(text, "left-anterior-superior", "LAS") ? -1 : 1, 1};
    for (int i = 0; i < 3; i++) {
        origin_mm[i] *= signs[i];
        for (int axis = 0; axis < 3; axis++)
            steps_mm[axis][i] = signs[i] * numbers[3 * axis + i];
    }
    facts_set_steps(facts, steps_mm, has_origin ? origin_mm : NULL);
}

static bool is_in_one_piece(const char *text)
{
    static const char *const skips[] = {"line skip", "lineskip", "byte skip", "byteskip"};
    for (int i = 0; i < COUNT_OF(skips); i++)
        if (header_value(text, skips[i]) && !header_value_is(text, skips[i], "0"))
            return false;
    return !header_value(text, "data file") && !header_value(text, "datafile");
}

/* Ends the text at its first empty line. Gives the length up to the voxels, or 0 if there is no such line. */
static size_t cut_header(char *text)
{
    for (char *end = strchr(text, '\n'); end; end = strchr(end + 1, '\n')) {
        const char *next = end + 1 + (end[1] == '\r');
        if (*next == '\n') {
            *end = '\0';
            return (size_t)(next + 1 - text);
        }
    }
    return 0;
}

static bool read_header(const char *path, char *text, struct volume_facts *facts, struct pixel_array *layout,
                        struct error *error)
{
    double size[3];
    layout->offset = cut_header(text);
    if (layout->offset == 0 && strlen(text) == HEADER_TEXT_BYTES)
        return REFUSE(error,
                      "%s has a header longer than the limit of %s; remove its comments and key-value pairs",
                      path, text_bytes(HEADER_TEXT_BYTES).text);
    if (strncmp(text, "NRRD000", strlen("NRRD000")) != 0 || layout->offset == 0)
        return REFUSE(error, "%s does not start with a whole NRRD header; copy or export it again", path);
    layout->is_big_endian = header_value_is(text, "endian", "big");
    layout->is_compressed =
        header_value_is(text, "encoding", "gzip") || header_value_is(text, "encoding", "gz");
    if (!header_value_is(text, "dimension", "3") || !header_numbers(text, "sizes", 3, size) ||
        !find_type(text, &layout->type) || !is_in_one_piece(text) ||
        !(layout->is_compressed || header_value_is(text, "encoding", "raw")))
        return REFUSE(
            error,
            "%s is a kind of NRRD that cannot be read; export it as one file with three dimensions, "
            "raw or gzip, of float, double, int, short, unsigned short or unsigned char",
            path);
    if (!facts_set_size(facts, path, size, error))
        return false;
    facts_set_type(facts, layout->type);
    read_placement(text, facts);
    return notes_read(path, text, facts, error);
}

static bool index_file(const char *path, struct volume_facts *facts, struct page_list *slices,
                       struct error *error)
{
    struct pixel_array layout = {0};
    char *text = NULL;
    const bool ok = header_text_read(path, &text, error) && read_header(path, text, facts, &layout, error) &&
                    array_index(path, path, layout, facts, slices, error);
    free(text);
    return ok;
}

const struct volume_format nrrd_format = {
    .name = "NRRD",
    .endings = {".nrrd"},
    WRITTEN_AS_ARRAY(style),
    .index = index_file,
};
