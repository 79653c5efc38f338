#include "kernels/cpu/backproject.h"

#include "kernels/cpu/z_vector.h"

#include <math.h>
#include <string.h>

enum { BLOCK_TILES = 4, BLOCK_COLUMNS = BLOCK_TILES * TILE_WIDTH, BLOCK_LINES = 64 };

/* A block's lines lie too far apart in a slice for the hardware prefetcher. */
enum { LINES_AHEAD = 8 };

/* A safety margin on positions, far larger than their rounding error on any detector. */
static const float POSITION_MARGIN_PX = 0.5f;

/* The z-vector kernel takes as long for one slice as for sixteen, so thinner slabs use the general one. */
enum { LEAST_Z_VECTOR_SLICES = 13 };

/* On a detector up to this size, rounding errors stay far below the slack in z_vector_rows(). */
enum { MOST_Z_VECTOR_DETECTOR_PX = 1 << 16 };

struct box {
    float least[3], most[3];
};

struct block {
    int first_x, first_slice, slices; /* z-vectors always compute TILE_SLICES */
    struct span lines[BLOCK_TILES];   /* on which each tile has voxels inside the mask */
    struct tile tiles[BLOCK_TILES];
    struct box box; /* round all tiles, from the volume's middle */
};

uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices)
{
    const int *size = parameters->grid.size;
    return (uint64_t)round_up(int_min(size[0], BLOCK_COLUMNS), TILE_WIDTH) *
           (uint64_t)int_min(size[1], BLOCK_LINES) *
           (uint64_t)(slices < LEAST_Z_VECTOR_SLICES ? slices : TILE_SLICES) * sizeof(float);
}

int backproject_block_count(const struct backprojection *work)
{
    const int *size = work->parameters->grid.size;
    return divide_up(size[0], BLOCK_COLUMNS) * divide_up(size[1], BLOCK_LINES) *
           divide_up(work->slices.count, TILE_SLICES);
}

/* The voxels of a tile on line y that lie inside the mask. */
static struct span inside_of(const struct parameters *parameters, const struct block *block, int tile, int y)
{
    return span_overlap(parameters->mask.lines[y],
                        (struct span){block->first_x + tile * TILE_WIDTH, TILE_WIDTH});
}

static float from_middle(const struct grid *grid, int axis, int index)
{
    return (float)index - 0.5f * (float)(grid->size[axis] - 1);
}

static struct box box_of(const struct grid *grid, const struct span spans[3])
{
    struct box box;
    for (int axis = 0; axis < 3; axis++) {
        box.least[axis] = from_middle(grid, axis, spans[axis].first);
        box.most[axis] = from_middle(grid, axis, span_end(spans[axis]) - 1);
    }
    return box;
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

bool backproject_suits_z_vectors(const struct parameters *parameters, enum instruction_set instructions,
                                 struct span views, struct span slices)
{
    const int z_vectors = divide_up(slices.count, TILE_SLICES), *size = parameters->grid.size;
    if (instructions != INSTRUCTIONS_AVX512 || slices.count == 0 ||
        slices.count / z_vectors < LEAST_Z_VECTOR_SLICES ||
        int_max(parameters->row.filtered_rows, parameters->row.kept_columns.count) >
            MOST_Z_VECTOR_DETECTOR_PX)
        return false;
    const struct span spans[3] = {
        {0, round_up(size[0], TILE_WIDTH)}, {0, size[1]}, {slices.first, z_vectors * TILE_SLICES}};
    const struct box box = box_of(&parameters->grid, spans);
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

/* Lays out block `index` in the scratch memory. Blocks of the same slices are numbered consecutively, since
 * they sample the same rows. Returns false if all of it is masked. */
static bool place_block(const struct backprojection *work, int index, float *scratch, struct block *block)
{
    const struct grid *grid = &work->parameters->grid;
    const int across = divide_up(grid->size[0], BLOCK_COLUMNS), down = divide_up(grid->size[1], BLOCK_LINES);
    const int first_y = index / across % down * BLOCK_LINES;
    *block = (struct block){.first_x = index % across * BLOCK_COLUMNS,
                            .first_slice = index / across / down * TILE_SLICES};
    block->slices = int_min(TILE_SLICES, work->slices.count - block->first_slice);
    const int slices = work->uses_z_vectors ? TILE_SLICES : block->slices;
    struct span box[3] = {{0, 0}, {0, 0}, {work->slices.first + block->first_slice, slices}};
    for (int i = 0; i < BLOCK_TILES; i++) {
        struct span *lines = &block->lines[i];
        for (int y = first_y; y < int_min(first_y + BLOCK_LINES, grid->size[1]); y++)
            if (inside_of(work->parameters, block, i, y).count > 0)
                *lines = span_hull(*lines, (struct span){y, 1});
        if (lines->count == 0)
            continue;
        const int x = block->first_x + i * TILE_WIDTH;
        block->tiles[i] = (struct tile){scratch,
                                        from_middle(grid, 0, x),
                                        from_middle(grid, 1, lines->first),
                                        from_middle(grid, 2, box[2].first),
                                        lines->count,
                                        slices};
        scratch += (ptrdiff_t)TILE_WIDTH * lines->count * slices;
        box[0] = span_hull(box[0], (struct span){x, TILE_WIDTH});
        box[1] = span_hull(box[1], *lines);
    }
    block->box = box_of(grid, box);
    return box[0].count > 0;
}

/* Copies the sums from the slab into the tiles, or back. A tile's voxels outside the mask are computed too,
 * from 0, but never copied back. */
static void copy_sums(const struct backprojection *work, const struct block *block, bool is_back)
{
    const struct grid *grid = &work->parameters->grid;
    for (int slice = 0; slice < TILE_SLICES; slice++)
        for (int i = 0; i < BLOCK_TILES; i++) {
            const struct tile *tile = &block->tiles[i];
            for (int line = 0; slice < tile->slices && line < tile->lines; line++) {
                const int y = block->lines[i].first + line;
                const struct span inside = inside_of(work->parameters, block, i, y);
                float *held = tile->sums + (ptrdiff_t)TILE_WIDTH * (line * tile->slices + slice);
                if (slice >= block->slices) {
                    memset(held, 0, TILE_WIDTH * sizeof(float));
                    continue;
                }
                float *sums = work->sums + grid_slice_voxels(grid) * (size_t)(block->first_slice + slice) +
                              (ptrdiff_t)y * grid->size[0];
                if (line + LINES_AHEAD < tile->lines)
                    __builtin_prefetch(sums + (ptrdiff_t)LINES_AHEAD * grid->size[0] + block->first_x +
                                           (ptrdiff_t)i * TILE_WIDTH,
                                       1);
                if (inside.count == TILE_WIDTH) {
                    memcpy(is_back ? sums + inside.first : held, is_back ? held : sums + inside.first,
                           TILE_WIDTH * sizeof(float));
                    continue;
                }
                if (!is_back)
                    memset(held, 0, TILE_WIDTH * sizeof(float));
                for (int x = inside.first; x < span_end(inside); x++)
                    *(is_back ? &sums[x] : &held[x % TILE_WIDTH]) = is_back ? held[x % TILE_WIDTH] : sums[x];
            }
        }
}

/* One view for one block: what the kernels may assume, and the cells to prefetch. */
struct block_view {
    struct tile_view view;
    struct span columns, rows;
};

static struct span cells_between(const struct band_axis *axis, float least, float most)
{
    return span_between((int)(fminf(fmaxf(least, axis->low), axis->high) - axis->low),
                        (int)(fminf(fmaxf(most, axis->low), axis->high) - axis->low) + 2);
}

static struct block_view block_view_of(const struct backprojection *work, const struct band_shape *shape,
                                       const struct block *block, int position)
{
    const struct view_matrix *matrix = &work->parameters->matrices[work->views.first + position];
    const struct band_axis *axes[2] = {&shape->across, &shape->down};
    struct block_view block_view = {
        .view = {.matrix = matrix,
                 .shape = shape,
                 .cells = work->bands +
                          band_cells(work->parameters, work->filtered_rows.count) * (size_t)position}};
    const struct box seen = project(matrix, &block->box);
    if (!is_clear_of_source(matrix, seen.least[2]))
        return block_view;
    block_view.view.has_one_depth = has_one_depth(matrix, &block->box, seen.least[2]);
    block_view.view.stays_inside = true;
    for (int i = 0; i < 2; i++) {
        const float least = seen.least[i] + axes[i]->middle, most = seen.most[i] + axes[i]->middle;
        block_view.view.stays_inside &=
            least > axes[i]->low + POSITION_MARGIN_PX && most < axes[i]->high - POSITION_MARGIN_PX;
        *(i ? &block_view.rows : &block_view.columns) = cells_between(axes[i], least, most);
    }
    return block_view;
}

static unsigned add_tile(const struct backprojection *work, const struct tile *tile,
                         const struct block_view *block_view)
{
#ifdef FDK_HAVE_X86
    if (work->uses_z_vectors)
        return z_vectors_add(tile, &block_view->view);
    if (work->instructions == INSTRUCTIONS_AVX512)
        tile_add_avx512(tile, &block_view->view);
    else if (work->instructions == INSTRUCTIONS_AVX2)
        tile_add_avx2(tile, &block_view->view);
    else
#endif
        tile_add_plain(tile, &block_view->view);
    (void)work;
    return 0;
}

INLINE void fetch_column(const struct backprojection *work, const struct block_view *block_view, int column)
{
    const ptrdiff_t floats = work->uses_z_vectors ? 1 : 2, count = floats * block_view->rows.count;
    const float *values =
        (const float *)block_view->view.cells + (work->uses_z_vectors ? SCALAR_OFFSET : 0) +
        floats * ((ptrdiff_t)column * block_view->view.shape->pitch + block_view->rows.first);
    for (ptrdiff_t i = 0; i < count; i += LINE_VALUES)
        __builtin_prefetch(values + i, 0, 2);
    __builtin_prefetch(values + count - 1, 0, 2);
}

/* Adds one view to a block. Meanwhile it prefetches the next view's cells, a few columns every few lines. */
static unsigned add_view(const struct backprojection *work, const struct block *block,
                         const struct block_view *block_view, const struct block_view *next)
{
    const int step =
        work->uses_z_vectors ? Z_VECTOR_LINES : 4 * TILE_SLICES / int_min(work->slices.count, TILE_SLICES);
    int pieces = 0;
    for (int i = 0; i < BLOCK_TILES; i++)
        pieces += divide_up(block->tiles[i].lines, step);
    /* Voxels that lie many pixels apart use few of the cells between them, so prefetching would not pay. */
    const bool is_dense = next->rows.count <= 16 * TILE_SLICES && next->columns.count <= 8 * BLOCK_COLUMNS;
    const int share = is_dense ? divide_up(next->columns.count, int_max(pieces, 1)) : 0;
    int column = next->columns.first;
    unsigned paths = 0;
    for (const struct tile *tile = block->tiles; tile < block->tiles + BLOCK_TILES; tile++)
        for (int line = 0; line < tile->lines; line += step) {
            for (const int end = int_min(column + share, span_end(next->columns)); column < end; column++)
                fetch_column(work, next, column);
            struct tile piece = *tile;
            piece.sums += (ptrdiff_t)TILE_WIDTH * tile->slices * line;
            piece.y += (float)line;
            piece.lines = int_min(step, tile->lines - line);
            paths |= add_tile(work, &piece, block_view);
        }
    return paths;
}

static void transpose_for_z_vectors(const struct backprojection *work, const struct block *block)
{
#ifdef FDK_HAVE_X86
    for (int i = 0; work->uses_z_vectors && i < BLOCK_TILES; i++)
        z_vectors_transpose(&block->tiles[i]);
#endif
    (void)work, (void)block;
}

static int next_position(const struct backprojection *work, int position)
{
    while (position < work->views.count &&
           work->parameters->layout.views[work->views.first + position] == NO_VIEW)
        position++;
    return position;
}

unsigned backproject_block(const struct backprojection *work, int index, float *scratch)
{
    struct block block;
    int position = next_position(work, 0);
    if (position == work->views.count || !place_block(work, index, scratch, &block))
        return 0;
    const struct band_shape shape =
        band_shape_of(work->parameters, work->filtered_rows, work->uses_z_vectors);
    copy_sums(work, &block, false);
    transpose_for_z_vectors(work, &block);
    unsigned paths = 0;
    for (struct block_view next = block_view_of(work, &shape, &block, position);
         position < work->views.count;) {
        const struct block_view block_view = next;
        position = next_position(work, position + 1);
        next = position < work->views.count ? block_view_of(work, &shape, &block, position)
                                            : (struct block_view){0};
        paths |= add_view(work, &block, &block_view, &next);
    }
    transpose_for_z_vectors(work, &block);
    copy_sums(work, &block, true);
    return paths;
}
