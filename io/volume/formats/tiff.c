/* The two TIFF forms of a volume: one stack, or a folder with a file for each slice. */
#include "core/text.h"
#include "io/file/deflate.h"
#include "io/file/file.h"
#include "io/image/image.h"
#include "io/image/tiff/source.h"
#include "io/image/tiff/stack.h"
#include "io/volume/display_range.h"
#include "io/volume/format.h"
#include "io/volume/slice_slots.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLICE_PREFIX "slice_"
#define SLICE_ENDING ".tif"
enum { SLICE_DIGITS = 5 };
_Static_assert((int)TIFF_STACK_HEAD_BYTES <= (int)SLOTS_OFFSET, "the head must fit before the slots");
_Static_assert((int)TIFF_STACK_DIRECTORY_BYTES <= (int)SLOTS_TRAILER_BYTES,
               "the directories must fit after them");

static struct tiff_stack_shape shape_of(const struct volume_target *target, int pages)
{
    const struct grid *grid = &target->grid;
    return (struct tiff_stack_shape){
        .columns = grid->size[0],
        .rows = grid->size[1],
        .pages = pages,
        .type = encoding_sample_type(&target->encoding),
        .is_signed = target->encoding.type == VOXEL_INT16,
        .voxel_mm = {grid->voxel_mm[0], grid->voxel_mm[1], grid->voxel_mm[2]},
        .value_unit = encoding_unit(&target->encoding),
    };
}

/* ImageJ's origin is the pixel at which a coordinate is 0, and its function 0 is a straight line. That
 * function and the display range count an integer type's numbers from its least, so an int16's from -32768.
 */
static void describe(const struct volume_draft *draft, int first_slice, struct header *lines)
{
    const struct grid *grid = &draft->target.grid;
    const struct encoding *encoding = &draft->target.encoding;
    for (int axis = 0; axis < 3; axis++)
        header_add(lines, "%corigin=%.12g\n", "xyz"[axis],
                   0 - grid_position_mm(grid, axis, axis == 2 ? first_slice : 0) / grid->voxel_mm[axis]);
    if (encoding->type != VOXEL_FLOAT32)
        header_add(lines, "cf=0\nc0=%s\nc1=%s\n", number_text(encoding->range[0]).text,
                   number_text(encoding_slope(encoding)).text);
    const int least = voxel_type_least(encoding->type);
    if (draft->display_range[0] < draft->display_range[1])
        header_add(lines, "min=%.9g\nmax=%.9g\n", draft->display_range[0] - least,
                   draft->display_range[1] - least);
    notes_add(lines, "=", encoding);
}

static uint64_t stack_bytes(const struct volume_target *target)
{
    const struct tiff_stack_shape shape = shape_of(target, target->grid.size[2]);
    return target->compress ? slots_file_bytes(target) : tiff_stack_file_bytes(&shape, NULL);
}

static bool write_stack(struct volume_draft *draft, struct span slices, const void *voxels,
                        struct error *error)
{
    if (draft->target.compress)
        return slots_write(draft, DEFLATE_ZLIB, slices, voxels, error);
    const uint64_t slice_bytes = target_slice_bytes(&draft->target);
    shared_output_expect(&draft->output, stack_bytes(&draft->target));
    return shared_output_write(&draft->output, TIFF_STACK_HEAD_BYTES + (uint64_t)slices.first * slice_bytes,
                               voxels, (size_t)slices.count * slice_bytes, error);
}

static bool complete_stack(struct volume_draft *draft, struct error *error)
{
    struct tiff_stack_shape shape = shape_of(&draft->target, draft->target.grid.size[2]);
    uint64_t *page_bytes = NULL;
    bool ok = true;
    if (draft->target.compress) {
        struct slots_summary summary;
        page_bytes = malloc((size_t)shape.pages * sizeof *page_bytes);
        ok = (page_bytes || OUT_OF_MEMORY(error, "a list of slices")) &&
             slots_summarise(draft, DEFLATE_ZLIB, &summary, page_bytes, error) &&
             slots_compact(draft, TIFF_STACK_HEAD_BYTES, error);
        draft->final_output_bytes = ok ? tiff_stack_file_bytes(&shape, page_bytes) : 0;
    }
    ok = ok && display_range_of_file(draft, TIFF_STACK_HEAD_BYTES, page_bytes ? STORAGE_ZLIB : STORAGE_PLAIN,
                                     page_bytes, error);
    struct header lines = {0};
    describe(draft, 0, &lines);
    shape.description_lines = lines.text;
    ok = ok && tiff_stack_frame(draft->output.descriptor, draft->output.path, &shape, page_bytes, error);
    free(page_bytes);
    return ok;
}

/* The inverse of describe(). */
static bool read_imagej_facts(const struct image_page *page, const char *description,
                              struct volume_facts *facts, struct error *error)
{
    static const char *const keys[] = {"xorigin", "yorigin", "zorigin"};
    double spacing_mm[3], origin_mm[3] = {0}, slope = 0, intercept = 0;
    if (!image_read_spacing(page, spacing_mm, error))
        return false;
    bool has_origin = false;
    for (int axis = 0; axis < 3; axis++) {
        double pixels = 0;
        if (header_numbers(description, keys[axis], 1, &pixels)) {
            origin_mm[axis] = -pixels * spacing_mm[axis];
            has_origin = true;
        }
    }
    facts_set_spacing(facts, spacing_mm, has_origin ? origin_mm : NULL);
    if (header_value_is(description, "cf", "0") && header_numbers(description, "c0", 1, &intercept) &&
        header_numbers(description, "c1", 1, &slope))
        facts_set_scale(facts, slope, intercept - slope * voxel_type_least(facts->encoding.type));
    return notes_read(page->path, description, facts, error);
}

static bool read_facts(const struct image_page *page, struct volume_facts *facts, struct error *error)
{
    struct tiff_source source;
    if (!tiff_source_open(page->path, &source, error))
        return false;
    const char *description = NULL;
    const bool ok = !TIFFGetField(source.tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ||
                    read_imagej_facts(page, description, facts, error);
    tiff_source_close(&source);
    return ok;
}

const struct volume_format tiff_stack_format = {
    .name = "TIFF",
    .endings = {".tif", ".tiff"},
    .carries_scale = true,
    .needed_bytes = stack_bytes,
    .write = write_stack,
    .complete = complete_stack,
    .read_image_facts = read_facts,
};

static bool is_slice_name(const char *name, bool is_folder)
{
    if (is_folder || strncmp(name, SLICE_PREFIX, strlen(SLICE_PREFIX)) != 0)
        return false;
    const char *number = name + strlen(SLICE_PREFIX);
    const size_t digits = strspn(number, "0123456789");
    return digits >= SLICE_DIGITS && strcmp(number + digits, SLICE_ENDING) == 0;
}

static uint64_t slices_bytes(const struct volume_target *target)
{
    const uint64_t slice_bytes = target_slice_bytes(target);
    const uint64_t file_bytes =
        size_add(TIFF_STACK_HEAD_BYTES, target->compress ? deflate_most_bytes(slice_bytes) : slice_bytes);
    return size_times(in_disk_blocks(file_bytes), (uint64_t)target->grid.size[2]);
}

static bool write_slice_head(const struct volume_draft *draft, int slice, int descriptor, const char *path,
                             uint64_t stored_bytes, struct error *error)
{
    struct header lines = {0};
    describe(draft, slice, &lines);
    struct tiff_stack_shape shape = shape_of(&draft->target, 1);
    shape.description_lines = lines.text;
    return tiff_stack_frame(descriptor, path, &shape, draft->target.compress ? &stored_bytes : NULL, error);
}

static bool save_slice(const struct volume_draft *draft, int slice, const char *path, const void *voxels,
                       struct error *error)
{
    int descriptor = -1;
    if (!output_create(path, &descriptor, error))
        return false;
    const uint64_t bytes = target_slice_bytes(&draft->target);
    struct shared_output output = {.path = path, .descriptor = descriptor};
    struct deflated stored = {.bytes = bytes};
    const bool ok =
        (draft->target.compress
             ? deflate_to_file(&output, TIFF_STACK_HEAD_BYTES, DEFLATE_ZLIB, voxels, bytes, &stored, error)
             : output_write(descriptor, path, TIFF_STACK_HEAD_BYTES, voxels, bytes, error)) &&
        write_slice_head(draft, slice, descriptor, path, stored.bytes, error);
    return draft_close_file(draft, descriptor, path, ok, error);
}

static char *slice_path(const struct volume_draft *draft, int slice)
{
    const int digits = int_max(SLICE_DIGITS, snprintf(NULL, 0, "%d", draft->target.grid.size[2] - 1));
    return text_format("%s/" SLICE_PREFIX "%0*d" SLICE_ENDING, draft->output.path, digits, slice);
}

static bool holds_slice(const struct volume_draft *draft, int slice, bool *is_there, struct error *error)
{
    const uint64_t least_bytes =
        TIFF_STACK_HEAD_BYTES + (draft->target.compress ? 1 : target_slice_bytes(&draft->target));
    char *path = slice_path(draft, slice);
    struct file_status status = {0};
    const bool ok = (path || OUT_OF_MEMORY(error, "a path")) &&
                    (os_status(path, &status) || file_blames_path(errno, "examine", path, error));
    *is_there = status.bytes >= least_bytes;
    free(path);
    return ok;
}

static bool write_slices(struct volume_draft *draft, struct span slices, const void *voxels,
                         struct error *error)
{
    const struct volume_target *target = &draft->target;
    const char *next = voxels;
    bool ok = true;
    for (int slice = slices.first; ok && slice < span_end(slices);
         slice++, next += target_slice_bytes(target)) {
        char *path = slice_path(draft, slice);
        ok = (path || OUT_OF_MEMORY(error, "a path")) && save_slice(draft, slice, path, next, error);
        free(path);
    }
    return ok;
}

static bool sample_slice(const struct volume_draft *draft, const void *context, struct slice_samples *samples,
                         struct error *error)
{
    (void)context;
    const struct voxel_block block = voxel_block_of_slice(
        &draft->target.grid, TIFF_STACK_HEAD_BYTES, draft->target.compress ? STORAGE_ZLIB : STORAGE_PLAIN);
    char *path = slice_path(draft, samples->slice);
    const bool ok =
        (path || OUT_OF_MEMORY(error, "a path")) && slice_samples_read_file(samples, path, block, error);
    free(path);
    return ok;
}

static bool rewrite_slice_head(const void *context, int slice, struct error *error)
{
    const struct volume_draft *draft = context;
    char *path = slice_path(draft, slice);
    if (!path)
        return OUT_OF_MEMORY(error, "a path");
    const int descriptor = os_open(path, OPEN_WRITE);
    struct file_status status;
    const bool ok =
        (descriptor >= 0 || FILE_ERROR(error, errno, "open", path)) &&
        draft_close_file(
            draft, descriptor, path,
            (os_descriptor_status(descriptor, &status) || FILE_ERROR(error, errno, "examine", path)) &&
                write_slice_head(draft, slice, descriptor, path,
                                 size_less(status.bytes, TIFF_STACK_HEAD_BYTES), error),
            error);
    free(path);
    return ok;
}

/* Every slice gets the whole volume's display range, so that they look alike one by one and as a sequence. */
static bool complete_slices(struct volume_draft *draft, struct error *error)
{
    return display_range_measure(draft, sample_slice, NULL, error) &&
           draft_for_each(draft, draft->target.grid.size[2], rewrite_slice_head, draft, error);
}

const struct volume_format tiff_slices_format = {
    .name = "TIFF",
    .endings = {"/"},
    .carries_scale = true,
    .owns_entry = is_slice_name,
    .needed_bytes = slices_bytes,
    .write = write_slices,
    .complete = complete_slices,
    .holds = holds_slice,
    .read_image_facts = read_facts,
};
