#include "io/volume/reader.h"

#include "core/text.h"
#include "io/image/readers.h"
#include "io/volume/format.h"
#include "io/volume/source.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Lengths beyond this, like those that are not numbers, count as not given. */
static const double LONGEST_MM = 1e30;

bool facts_set_size(struct volume_facts *facts, const char *path, const double size[3], struct error *error)
{
    for (int axis = 0; axis < 3; axis++) {
        const int longest = axis == 2 ? IMAGE_MOST_PAGES : IMAGE_LONGEST_SIDE;
        if (!(size[axis] >= 1 && size[axis] <= longest && size[axis] == floor(size[axis])))
            return REFUSE(error, "%s claims to have %g voxels along %c; from 1 to %d can be read", path,
                          size[axis], "xyz"[axis], longest);
        facts->grid.size[axis] = (int)size[axis];
    }
    facts_set_steps(facts, NULL, NULL);
    return image_check_size(path, (uint32_t)size[0], (uint32_t)size[1], error);
}

void facts_set_type_name(struct volume_facts *facts, const char *stored_type)
{
    static const char *const names[] = {[VOXEL_FLOAT32] = "float32",
                                        [VOXEL_UINT16] = "uint16",
                                        [VOXEL_UINT8] = "uint8",
                                        [VOXEL_INT16] = "int16"};
    snprintf(facts->stored_type, sizeof facts->stored_type, "%s", stored_type);
    facts->encoding.type = VOXEL_FLOAT32;
    for (int type = 0; type < COUNT_OF(names); type++)
        if (strcmp(stored_type, names[type]) == 0)
            facts->encoding.type = (enum voxel_type)type;
    facts_set_scale(facts, 1, 0);
    facts->has_range = false;
}

void facts_set_type(struct volume_facts *facts, struct stored_type type)
{
    struct image_format format;
    stored_type_describe(type, &format);
    facts_set_type_name(facts, format.stored_type);
}

void facts_set_scale(struct volume_facts *facts, double slope, double intercept)
{
    struct encoding *encoding = &facts->encoding;
    facts->slope = slope;
    facts->intercept = intercept;
    facts->has_range = encoding->type != VOXEL_FLOAT32;
    if (facts->has_range) {
        encoding->range[0] = intercept + slope * voxel_type_least(encoding->type);
        encoding->range[1] = intercept + slope * voxel_type_greatest(encoding->type);
    }
}

void facts_set_steps(struct volume_facts *facts, double steps_mm[3][3], const double origin_mm[3])
{
    const double least_cosine = 1 - 1e-9;
    struct grid *grid = &facts->grid;
    facts->has_spacing = steps_mm != NULL;
    facts->has_origin = origin_mm != NULL;
    for (int axis = 0; origin_mm && axis < 3; axis++)
        facts->has_origin &= fabs(origin_mm[axis]) < LONGEST_MM;
    facts->is_turned = false;
    for (int axis = 0; axis < 3; axis++) {
        double length_mm =
            steps_mm ? hypot(hypot(steps_mm[axis][0], steps_mm[axis][1]), steps_mm[axis][2]) : 0;
        if (steps_mm && length_mm > 0 && length_mm < LONGEST_MM) {
            facts->is_turned |= steps_mm[axis][axis] < least_cosine * length_mm;
        } else {
            facts->has_spacing = false;
            length_mm = 1;
        }
        grid->voxel_mm[axis] = length_mm;
        grid->center_mm[axis] =
            (origin_mm && facts->has_origin ? origin_mm[axis] : 0) + (grid->size[axis] - 1) / 2.0 * length_mm;
    }
}

void facts_set_spacing(struct volume_facts *facts, const double spacing_mm[3], const double origin_mm[3])
{
    double steps_mm[3][3] = {{0}};
    for (int axis = 0; spacing_mm && axis < 3; axis++)
        steps_mm[axis][axis] = spacing_mm[axis];
    facts_set_steps(facts, steps_mm, origin_mm);
}

void stored_to_floats(struct stored_type type, const void *stored, size_t count, float *numbers)
{
    if (stored_type_needs_conversion(type))
        stored_type_convert(type, stored, 1, count, false, numbers);
    else if (type.kind == NUMBER_FLOAT)
        memcpy(numbers, stored, count * sizeof *numbers);
    else
        for (size_t i = 0; i < count; i++)
            numbers[i] = sample_at(stored, type.bits > 8 ? SAMPLE_UINT16 : SAMPLE_UINT8, i);
}

bool header_text_read(const char *path, char **text, struct error *error)
{
    struct input_file file;
    *text = NULL;
    if (!input_open(path, &file, error))
        return false;
    const size_t length = size_min(file.bytes, HEADER_TEXT_BYTES);
    *text = calloc(length + 1, 1);
    const bool ok = (*text || OUT_OF_MEMORY(error, path)) && input_read(&file, 0, *text, length, error);
    input_close(&file);
    if (!ok) {
        free(*text);
        *text = NULL;
    }
    return ok;
}

bool volume_is_named_as_volume(const char *path)
{
    const struct volume_format *format = volume_format_of(path);
    return format && format->open;
}

bool volume_reader_open(const char *path, struct volume_reader **reader, struct error *error)
{
    struct volume_reader *made = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY(error, path);
    if (!(volume_is_named_as_volume(path) ? volume_format_of(path)->open : images_open)(path, made, error)) {
        volume_reader_close(made);
        return false;
    }
    *reader = made;
    return true;
}

void volume_reader_close(struct volume_reader *reader)
{
    if (reader && reader->destroy)
        reader->destroy(reader->state);
    free(reader);
}

const struct volume_facts *volume_reader_facts(const struct volume_reader *reader)
{
    return &reader->facts;
}

bool volume_reader_read_stored(struct volume_reader *reader, int slice, float *numbers, struct error *error)
{
    const int slice_count = reader->facts.grid.size[2];
    if (slice < 0 || slice >= slice_count)
        return FAIL(error, "the volume has %d slices, but slice %d was asked for", slice_count, slice);
    return reader->read_slice(reader, slice, numbers, error);
}

bool volume_reader_read(struct volume_reader *reader, struct span slices, float *values, struct error *error)
{
    const double slope = reader->facts.slope, intercept = reader->facts.intercept;
    const size_t count = grid_slice_voxels(&reader->facts.grid);
    for (int slice = slices.first; slice < span_end(slices); slice++, values += count) {
        if (!volume_reader_read_stored(reader, slice, values, error))
            return false;
        if (slope != 1 || intercept != 0)
            for (size_t i = 0; i < count; i++)
                values[i] = (float)(intercept + slope * values[i]);
    }
    return true;
}
