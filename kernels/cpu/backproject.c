#include "kernels/cpu/backproject.h"

#include "kernels/cpu/block.h"
#include "kernels/cpu/z_vector.h"

#include <math.h>

/* A safety margin on positions, far larger than their rounding error on any detector. */
static const float POSITION_MARGIN_PX = 0.5f;

/* The z-vector kernel takes as long for one slice as for sixteen, so thinner slabs use the general one. */
enum { LEAST_Z_VECTOR_SLICES = 13 };

/* On a detector up to this size, rounding errors stay far below the slack in z_vector_rows(). */
enum { MOST_Z_VECTOR_DETECTOR_PX = 1 << 16 };

/* An empty lane of a texel takes as long as a full one. If a smaller share of the lanes holds a view, the
 * z-vector kernel is faster. */
static const double LEAST_TEXEL_FILL = 0.85;

/* Voxels that lie many pixels apart use few of the pixels between them, so prefetching would not pay. */
enum { MOST_PREFETCHED_ROWS = 16 * TILE_SLICES, MOST_PREFETCHED_COLUMNS = 512 };

bool backproject_uses_texels(const struct parameters *parameters)
{
    const struct texel_layout *layout = &parameters->layout;
    return layout->kind == TEXEL_QUARTER_TURNS &&
           layout->view_count >= LEAST_TEXEL_FILL * layout->packed_count;
}

uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices)
{
    return block_sum_count(&parameters->grid, backproject_uses_texels(parameters),
                           slices < LEAST_Z_VECTOR_SLICES ? slices : TILE_SLICES) *
           sizeof(float);
}

int backproject_block_count(const struct backprojection *work)
{
    return block_count(&work->parameters->grid, work->format == BAND_TEXELS, work->slices.count);
}

/* The box of columns, rows and depths that a box of voxels covers. In front of the source, the extremes are
 * at its corners. */
static struct box project(const struct view_matrix *matrix, const struct box *box)
{
    struct box seen = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (int corner = 0; corner < 8; corner++) {
        float mapped[3];
        for (int i = 0; i < 3; i++) {
            mapped[i] = matrix->rows[i][3];
            for (int axis = 0; axis < 3; axis++)
                mapped[i] += matrix->rows[i][axis] * (corner >> axis & 1 ? box->most : box->least)[axis];
        }
        for (int i = 0; i < 3; i++) {
            const float value = i < 2 ? mapped[i] / mapped[2] : mapped[2];
            seen.least[i] = value < seen.least[i] ? value : seen.least[i];
            seen.most[i] = value > seen.most[i] ? value : seen.most[i];
        }
    }
    return seen;
}

/* Near depth 0 the rounding error of a position has no useful bound, so no shortcut is taken there. */
static bool is_clear_of_source(const struct view_matrix *matrix, float least_depth)
{
    return least_depth > 0 && least_depth > 0.05f * fabsf(matrix->rows[2][3]);
}

/* Whether the depth is the same float in all slices of the box: its z term is below a quarter of the last
 * bit. */
static bool has_one_depth(const struct view_matrix *matrix, const struct box *box, float least_depth)
{
    const float height = fmaxf(fabsf(box->least[2]), fabsf(box->most[2]));
    return fabsf(matrix->rows[2][2]) * height < 0x1p-27f * least_depth;
}

static bool suits_z_vectors(const struct parameters *parameters, enum instruction_set instructions,
                            struct span views, struct span slices)
{
    const int z_vectors = divide_up(slices.count, TILE_SLICES), *size = parameters->grid.size;
    if (instructions != INSTRUCTIONS_AVX512 || slices.count == 0 ||
        height_weights_apply(&parameters->heights) || slices.count / z_vectors < LEAST_Z_VECTOR_SLICES ||
        int_max(parameters->row.filtered_rows, parameters->row.kept_columns.count) >
            MOST_Z_VECTOR_DETECTOR_PX)
        return false;
    const struct span spans[3] = {
        {0, round_up(size[0], TILE_WIDTH)}, {0, size[1]}, {slices.first, z_vectors * TILE_SLICES}};
    const struct box box = box_of_voxels(&parameters->grid, spans);
    for (int index = views.first; index < span_end(views); index++) {
        if (parameters->layout.views[index] == NO_VIEW)
            continue;
        const struct view_matrix *matrix = &parameters->matrices[index];
        const float depth = project(matrix, &box).least[2];
        if (!is_clear_of_source(matrix, depth) || !has_one_depth(matrix, &box, depth) ||
            !z_vector_fits(matrix, depth))
            return false;
    }
    return true;
}

enum band_format backproject_format(const struct parameters *parameters, enum instruction_set instructions,
                                    struct span views, struct span slices)
{
    if (backproject_uses_texels(parameters))
        return BAND_TEXELS;
    return suits_z_vectors(parameters, instructions, views, slices) ? BAND_SCALARS : BAND_CELLS;
}

/* The matrix for the pass at `position` in the batch. A layer of texels has four passes, with the matrix of
 * its first view rotated by 1, 2, 3 and 4 quarter turns; see tile.h. The rotation is exact. */
static struct view_matrix matrix_at(const struct backprojection *work, int position)
{
    const int pass = position % band_views(work->format);
    struct view_matrix matrix = work->parameters->matrices[work->views.first + position - pass];
    for (int turn = 0; work->format == BAND_TEXELS && turn <= pass; turn++)
        for (int i = 0; i < 3; i++) {
            const float along_x = matrix.rows[i][0];
            matrix.rows[i][0] = -matrix.rows[i][1];
            matrix.rows[i][1] = along_x;
        }
    return matrix;
}

static bool lies_inside(const struct band_shape *shape, const struct box *seen)
{
    bool is_inside = true;
    for (int i = 0; i < 2; i++) {
        const struct band_axis *axis = i ? &shape->down : &shape->across;
        is_inside &= seen->least[i] + axis->middle > axis->low + POSITION_MARGIN_PX &&
                     seen->most[i] + axis->middle < axis->high - POSITION_MARGIN_PX;
    }
    return is_inside;
}

static struct span pixels_between(const struct band_axis *axis, float least, float most)
{
    return span_between((int)(fminf(fmaxf(least + axis->middle, axis->low), axis->high) - axis->low),
                        (int)(fminf(fmaxf(most + axis->middle, axis->low), axis->high) - axis->low) + 2);
}

/* Spreads the cache lines of the pixels in `seen` over the lines of the block's tiles. */
static struct prefetcher prefetcher_of(const struct tile_view *view, const struct box *seen,
                                       const struct block *block)
{
    const struct band_shape *shape = view->shape;
    const struct span columns = pixels_between(&shape->across, seen->least[0], seen->most[0]);
    const struct span rows = pixels_between(&shape->down, seen->least[1], seen->most[1]);
    if (rows.count > MOST_PREFETCHED_ROWS || columns.count > MOST_PREFETCHED_COLUMNS)
        return (struct prefetcher){0};
    const int floats = (int)shape->format;
    const ptrdiff_t pitch = (ptrdiff_t)floats * shape->pitch;
    const float *first = view->band + pitch * columns.first + (ptrdiff_t)floats * rows.first;
    const int lead = (int)((uintptr_t)first % CACHE_LINE_BYTES / sizeof(float));
    const int per_column = divide_up(lead + floats * rows.count, LINE_VALUES);
    return (struct prefetcher){first - lead, pitch, per_column, per_column * columns.count,
                               .per_line = divide_up(per_column * columns.count, block->line_count)};
}

/* One pass over a block: what the kernels may assume, and how the pass before it prefetches its pixels. */
struct pass {
    struct tile_view view;
    bool is_clear_of_source;
    struct prefetcher prefetcher;
};

static const float *height_weights_at(const struct backprojection *work, int position)
{
    return work->height_weights +
           (size_t)(position / work->parameters->layout.layer_views) * (size_t)work->levels.count;
}

static struct pass pass_at(const struct backprojection *work, const struct band_shape *shape,
                           const struct block *block, int position)
{
    const uint64_t offset = band_offset(work->parameters, work->filtered_rows.count, work->format, position);
    struct pass pass = {.view = {matrix_at(work, position), shape, .band = work->bands + offset}};
    if (work->height_weights)
        pass.view.heights =
            (struct tile_heights){height_weights_at(work, position), work->levels,
                                  work->parameters->heights.plane, work->parameters->lines.count > 0};
    const struct box seen = project(&pass.view.matrix, &block->box);
    pass.is_clear_of_source = is_clear_of_source(&pass.view.matrix, seen.least[2]);
    if (pass.is_clear_of_source) {
        pass.view.has_one_depth = has_one_depth(&pass.view.matrix, &block->box, seen.least[2]);
        pass.view.stays_inside = lies_inside(shape, &seen);
        pass.prefetcher = prefetcher_of(&pass.view, &seen, block);
    }
    return pass;
}

static unsigned add_tile(const struct backprojection *work, const struct tile *tile,
                         const struct tile_view *view, struct prefetcher *ahead)
{
#ifdef FDK_HAVE_X86
    if (work->format == BAND_SCALARS)
        return z_vectors_add(tile, view, ahead);
    const bool is_level = !work->parameters->heights.is_tilted;
    if (is_level && work->instructions == INSTRUCTIONS_AVX512)
        tile_add_avx512(tile, view, ahead);
    else if (is_level && work->instructions == INSTRUCTIONS_AVX2)
        tile_add_avx2(tile, view, ahead);
    else
#endif
        tile_add_plain(tile, view, ahead);
    (void)work;
    return 0;
}

static unsigned add_pass(const struct backprojection *work, const struct block *block,
                         const struct pass *pass, struct prefetcher ahead)
{
    unsigned paths = 0;
    for (const struct tile *tile = block->tiles; tile < block->tiles + block->tile_count; tile++) {
        struct tile_view view = pass->view;
        /* Of a block that reaches beyond the band, most tiles still lie inside it. */
        if (pass->is_clear_of_source && !view.stays_inside) {
            const struct box box = {{tile->x, tile->y, tile->z},
                                    {tile->x + (TILE_WIDTH - 1), tile->y + (float)(tile->lines - 1),
                                     tile->z + (float)(tile->slices - 1)}};
            const struct box seen = project(&view.matrix, &box);
            view.stays_inside = lies_inside(view.shape, &seen);
        }
        paths |= add_tile(work, tile, &view, &ahead);
    }
    return paths;
}

static void transpose_for_z_vectors(const struct backprojection *work, const struct block *block)
{
#ifdef FDK_HAVE_X86
    for (int i = 0; work->format == BAND_SCALARS && i < block->tile_count; i++)
        z_vectors_transpose(&block->tiles[i]);
#endif
    (void)work, (void)block;
}

static bool has_weight(const struct backprojection *work, const struct block *block, int position)
{
    if (!work->height_weights)
        return true;
    const struct parameters *parameters = work->parameters;
    const struct span levels = span_overlap(
        work->levels,
        height_weights_levels(&parameters->heights, &parameters->grid,
                              (struct span){work->slices.first + block->slices.first, block->slices.count}));
    const float *weights = height_weights_at(work, position);
    for (int level = levels.first; level < span_end(levels); level++)
        if (weights[level - work->levels.first] != 0)
            return true;
    return false;
}

/* Skips the padding of the view order, and views that add nothing to the block. A layer of texels has all its
 * passes even if it lacks a view. */
static int next_position(const struct backprojection *work, const struct block *block, int position)
{
    const int *views = work->parameters->layout.views + work->views.first;
    while (position < work->views.count &&
           (views[position - position % band_views(work->format)] == NO_VIEW ||
            !has_weight(work, block, position)))
        position++;
    return position;
}

unsigned backproject_block(const struct backprojection *work, int index, float *scratch)
{
    const struct block_request request = {&work->parameters->grid,
                                          work->parameters->mask.lines,
                                          work->slices,
                                          work->sums,
                                          .is_fourfold = work->format == BAND_TEXELS,
                                          .has_full_height = work->format == BAND_SCALARS};
    struct block block;
    if (!block_place(&request, index, scratch, &block))
        return 0;
    int position = next_position(work, &block, 0);
    if (position == work->views.count)
        return 0;
    const struct band_shape shape = band_shape_of(work->parameters, work->filtered_rows, work->format);
    block_load(&block);
    transpose_for_z_vectors(work, &block);
    unsigned paths = 0;
    for (struct pass next = pass_at(work, &shape, &block, position); position < work->views.count;) {
        const struct pass pass = next;
        position = next_position(work, &block, position + 1);
        next = position < work->views.count ? pass_at(work, &shape, &block, position) : (struct pass){0};
        paths |= add_pass(work, &block, &pass, next.prefetcher);
    }
    transpose_for_z_vectors(work, &block);
    block_store(&block);
    return paths;
}
