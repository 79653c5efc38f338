/* VGStudio's text header (.vgi) beside the bare voxels (.vol). It has no public specification, so this keeps
 * to the keys that scanners write. */
#include "io/volume/voxel_array.h"
#include "os/path.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HEADER_ENDING ".vgi"

static char *data_path(const char *path)
{
    const size_t stem = strlen(path) - (text_ends_with(path, HEADER_ENDING) ? strlen(HEADER_ENDING) : 0);
    return text_format("%.*s.vol", (int)stem, path);
}

static bool check(const struct volume_target *target, struct error *error)
{
    const char *name = path_name(target->path);
    if (target->compress)
        return REFUSE(
            error, "%s: VGStudio's .vol cannot be compressed; use .tif or .nrrd, or turn output.compress off",
            target->path);
    if (name[0] == ' ' || name[0] == '\t' || strpbrk(name, "\r\n"))
        return REFUSE(
            error,
            "%s: a .vgi names its .vol on one line, so the name cannot hold a line break or start with "
            "a blank; choose another name or format",
            target->path);
    return true;
}

static void compose_nothing(const struct volume_draft *draft, uint64_t stream_bytes, struct header *header)
{
    (void)draft, (void)stream_bytes, (void)header;
}

static const struct array_style style = {STREAM_NONE, compose_nothing, false};

/* Of the finite values. */
struct data_range {
    float low, high;
};

static struct data_range extremes_of(const float *values, size_t count)
{
    struct data_range extremes = {FLT_MAX, -FLT_MAX};
    for (size_t i = 0; i < count; i++) {
        if (values[i] < extremes.low && values[i] >= -FLT_MAX)
            extremes.low = values[i];
        if (values[i] > extremes.high && values[i] <= FLT_MAX)
            extremes.high = values[i];
    }
    return extremes;
}

/* The header must give the range of floats. Until the end, its file keeps each slice's after the text. */
static uint64_t extremes_offset(uint64_t slice)
{
    return sizeof(struct header) + slice * sizeof(struct data_range);
}

static bool write_slices(struct volume_draft *draft, struct span slices, const void *voxels,
                         struct error *error)
{
    const size_t count = grid_slice_voxels(&draft->target.grid);
    for (int i = 0; draft->target.encoding.type == VOXEL_FLOAT32 && i < slices.count; i++) {
        const struct data_range extremes = extremes_of((const float *)voxels + (size_t)i * count, count);
        if (!output_write(draft->header.descriptor, draft->header.path,
                          extremes_offset((uint64_t)slices.first + i), &extremes, sizeof extremes, error))
            return false;
    }
    return array_write(draft, slices, voxels, error);
}

static bool find_range(const struct volume_draft *draft, struct data_range *range, struct error *error)
{
    const enum voxel_type type = draft->target.encoding.type;
    const uint64_t slice_count = (uint64_t)draft->target.grid.size[2];
    const struct input_file file = {draft->header.path, draft->header.descriptor,
                                    extremes_offset(slice_count)};
    *range = (struct data_range){(float)voxel_type_least(type), (float)voxel_type_greatest(type)};
    for (uint64_t slice = 0; type == VOXEL_FLOAT32 && slice < slice_count; slice++) {
        struct data_range found;
        if (!input_read(&file, extremes_offset(slice), &found, sizeof found, error))
            return false;
        *range =
            slice ? (struct data_range){fminf(range->low, found.low), fmaxf(range->high, found.high)} : found;
    }
    if (range->low > range->high)
        *range = (struct data_range){0, 0};
    return true;
}

static void compose(const struct volume_target *target, const char *data_name, struct data_range range,
                    struct header *header)
{
    const struct grid *grid = &target->grid;
    const struct encoding *encoding = &target->encoding;
    const int *size = grid->size, bits = 8 * (int)voxel_type_bytes(encoding->type);
    const char *type = encoding->type == VOXEL_FLOAT32 ? "float"
                       : encoding->type == VOXEL_INT16 ? "signed integer"
                                                       : "unsigned integer";
    header_add(header, "{volume1}\n[representation]\nsize = %d %d %d\n", size[0], size[1], size[2]);
    header_add(header, "datatype = %s\ndatarange = %.9g %.9g\nbitsperelement = %d\n", type, range.low,
               range.high, bits);
    header_add(header, "[file1]\nRegionOfInterestStart = 0 0 0\nRegionOfInterestEnd = %d %d %d\n",
               size[0] - 1, size[1] - 1, size[2] - 1);
    header_add(header, "FileFormat = raw\nSize = %d %d %d\nName = %s\n", size[0], size[1], size[2],
               data_name);
    header_add(header, "Datatype = %s\ndatarange = %.9g %.9g\nBitsPerElement = %d\n", type, range.low,
               range.high, bits);
    header_add(header, "{volumeprimitive1}\n[geometry]\nstatus = visible\nrelativeposition = 0 0 0\n");
    header_add(header, "position = %s\nresolution = %s\nscale = 1 1 1\n",
               triple_text(grid->center_mm, " ").text, triple_text(grid->voxel_mm, " ").text);
    header_add(header, "center = %s\nrotate = 1 0 0 0 1 0 0 0 1\nunit = mm\n[volume]\nvolume = volume1\n",
               triple_text((double[]){size[0] / 2.0, size[1] / 2.0, size[2] / 2.0}, " ").text);

    /* How VGStudio takes unknown keys is not known, so the notes go into its line of free text. */
    struct header notes = {0};
    notes_add(&notes, "=", encoding);
    header_add(header, "[description]\ntext = %s\n", notes_on_one_line(&notes));
}

static bool complete(struct volume_draft *draft, struct error *error)
{
    struct data_range range;
    if (!find_range(draft, &range, error))
        return false;
    char *data = data_path(draft->target.path);
    if (!data)
        return OUT_OF_MEMORY(error, "a path");
    struct header header = {0};
    compose(&draft->target, path_name(data), range, &header);
    free(data);
    draft->final_header_bytes = header.bytes;
    return output_write(draft->header.descriptor, draft->header.path, 0, header.text, header.bytes, error);
}

/* A new string: the rest of the key's line. It is empty if there is no such key. */
static char *copy_value(const char *text, const char *key)
{
    const char *value = header_value(text, key);
    return text_format("%.*s", value ? (int)strcspn(value, "\r\n") : 0, value ? value : "");
}

static bool read_storage(const char *path, const char *section, struct volume_facts *facts,
                         struct pixel_array *layout, struct error *error)
{
    double size[3], bits = 0, skipped_bytes = 0;
    header_numbers(section, "BitsPerElement", 1, &bits);
    header_numbers(section, "SkipHeader", 1, &skipped_bytes);
    const bool is_float = header_value_is(section, "Datatype", "float") && bits == 32;
    const bool is_unsigned =
        header_value_is(section, "Datatype", "unsigned integer") && (bits == 8 || bits == 16);
    const bool is_signed = header_value_is(section, "Datatype", "signed integer") && bits == 16;
    if (!header_numbers(section, "Size", 3, size) || !header_value(section, "Name") ||
        !(is_float || is_unsigned || is_signed) || !(skipped_bytes >= 0 && skipped_bytes <= 0x1p30) ||
        strstr(section, "\n[file2]"))
        return REFUSE(
            error,
            "%s is a kind of .vgi that cannot be read; it must have one [file1] with a Name and a Size, "
            "of 32-bit floats, 16-bit integers or unsigned 8-bit ones",
            path);
    layout->type = (struct stored_type){is_float    ? NUMBER_FLOAT
                                        : is_signed ? NUMBER_SIGNED
                                                    : NUMBER_UNSIGNED,
                                        (int)bits};
    layout->offset = (uint64_t)skipped_bytes;
    if (!facts_set_size(facts, path, size, error))
        return false;
    facts_set_type(facts, layout->type);
    return true;
}

static void read_placement(const char *text, struct volume_facts *facts)
{
    double voxel_mm[3], center_mm[3];
    if (!header_value_is(text, "unit", "mm") || !header_numbers(text, "resolution", 3, voxel_mm))
        return;
    facts_set_spacing(facts, voxel_mm, NULL);
    facts->has_origin = header_numbers(text, "position", 3, center_mm);
    if (facts->has_origin)
        memcpy(facts->grid.center_mm, center_mm, sizeof center_mm);
}

static bool index_data(const char *path, const char *text, struct volume_facts *facts,
                       struct page_list *slices, struct error *error)
{
    const char *section = strstr(text, "\n[file1]");
    struct pixel_array layout = {0};
    if (!read_storage(path, section ? section : "", facts, &layout, error))
        return false;
    read_placement(text, facts);

    /* The header may be reached through a link, and its data lies beside the real one. */
    char *real = path_resolve(path), *folder = path_parent(real ? real : path);
    char *name = copy_value(section, "Name"), *notes = copy_value(text, "text");
    char *data = folder && name ? path_within(folder, name) : NULL;
    const bool ok = ((data && notes) || OUT_OF_MEMORY(error, path)) &&
                    notes_read_one_line(path, notes, facts, error) &&
                    (array_index(path, data, layout, facts, slices, error) || WITHIN(error, "%s", path));
    free(data);
    free(notes);
    free(name);
    free(folder);
    free(real);
    return ok;
}

static bool index_file(const char *path, struct volume_facts *facts, struct page_list *slices,
                       struct error *error)
{
    char *text = NULL;
    const bool ok = header_text_read(path, &text, error) && index_data(path, text, facts, slices, error);
    free(text);
    return ok;
}

const struct volume_format vgi_format = {
    .name = "VGStudio",
    .endings = {HEADER_ENDING},
    .data_path = data_path,
    .array = &style,
    .check = check,
    .needed_bytes = array_needed_bytes,
    .write = write_slices,
    .complete = complete,
    .index = index_file,
};
