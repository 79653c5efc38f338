#include "kernels/cpu/backproject.h"

#include "kernels/cpu/pillar.h"

#include <math.h>
#include <string.h>

enum { TILE_STRIPS = 4, TILE_COLUMNS = TILE_STRIPS * STRIP_WIDTH, TILE_LINES = 64 };

/* A tile's lines lie far apart in a slice, so the processor does not fetch them ahead by itself. */
enum { LINES_AHEAD = 8 };

/* Far more than rounding moves a position on any detector. */
static const float POSITION_MARGIN_PX = 0.5f;

/* Pillars take as long for one slice as for sixteen. */
enum { LEAST_PILLAR_SLICES = 13 };

/* Up to here, rounding moves a position by far less than pillars allow for. */
enum { MOST_PILLAR_DETECTOR_PX = 1 << 16 };

struct box {
    float least[3], most[3];
};

struct tile {
    int first_x, first_slice, slices; /* with pillars, strips have STRIP_SLICES however few these are */
    struct span lines[TILE_STRIPS];   /* on which each strip has voxels inside the mask */
    struct strip strips[TILE_STRIPS];
    struct box box; /* round all strips, from the volume's middle */
};

uint64_t backproject_scratch_bytes(const struct parameters *parameters, int slices)
{
    const int *size = parameters->grid.size;
    return (uint64_t)round_up(int_min(size[0], TILE_COLUMNS), STRIP_WIDTH) *
           (uint64_t)int_min(size[1], TILE_LINES) *
           (uint64_t)(slices < LEAST_PILLAR_SLICES ? slices : STRIP_SLICES) * sizeof(float);
}

int backproject_tile_count(const struct backprojection *work)
{
    const int *size = work->parameters->grid.size;
    return divide_up(size[0], TILE_COLUMNS) * divide_up(size[1], TILE_LINES) *
           divide_up(work->slices.count, STRIP_SLICES);
}

/* The voxels of a strip on line y that lie inside the mask. */
static struct span inside_of(const struct parameters *parameters, const struct tile *tile, int strip, int y)
{
    return span_overlap(parameters->mask.lines[y],
                        (struct span){tile->first_x + strip * STRIP_WIDTH, STRIP_WIDTH});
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

/* Close to the source's level, rounding has no useful bound. */
static bool is_clear_of_source(const struct view_matrix *matrix, float least_depth)
{
    return least_depth > 0 && least_depth > 0.05f * fabsf(matrix->rows[2][3]);
}

/* Less than a quarter of the last bit is lost in any sum. */
static bool has_one_depth(const struct view_matrix *matrix, const struct box *box, float least_depth)
{
    const float height = fmaxf(fabsf(box->least[2]), fabsf(box->most[2]));
    return fabsf(matrix->rows[2][2]) * height < 0x1p-27f * least_depth;
}

bool backproject_suits_pillars(const struct parameters *parameters, enum instruction_set instructions,
                               struct span slots, struct span slices)
{
    const int pillars = divide_up(slices.count, STRIP_SLICES), *size = parameters->grid.size;
    if (instructions != INSTRUCTIONS_AVX512 || slices.count == 0 ||
        slices.count / pillars < LEAST_PILLAR_SLICES ||
        int_max(parameters->row.filtered_rows, parameters->row.kept_columns.count) > MOST_PILLAR_DETECTOR_PX)
        return false;
    const struct span spans[3] = {
        {0, round_up(size[0], STRIP_WIDTH)}, {0, size[1]}, {slices.first, pillars * STRIP_SLICES}};
    const struct box box = box_of(&parameters->grid, spans);
    for (int slot = slots.first; slot < span_end(slots); slot++) {
        if (parameters->layout.views[slot] == EMPTY_SLOT)
            continue;
        const struct view_matrix *matrix = &parameters->matrices[slot];
        const float depth = project(matrix, &box).least[2];
        if (!is_clear_of_source(matrix, depth) || !has_one_depth(matrix, &box, depth) ||
            !pillar_fits(matrix, depth))
            return false;
    }
    return true;
}

/* Tiles of the same slices follow each other, since they sample the same rows. False if it is all masked. */
static bool place_tile(const struct backprojection *work, int index, float *scratch, struct tile *tile)
{
    const struct grid *grid = &work->parameters->grid;
    const int across = divide_up(grid->size[0], TILE_COLUMNS), down = divide_up(grid->size[1], TILE_LINES);
    const int first_y = index / across % down * TILE_LINES;
    *tile = (struct tile){.first_x = index % across * TILE_COLUMNS,
                          .first_slice = index / across / down * STRIP_SLICES};
    tile->slices = int_min(STRIP_SLICES, work->slices.count - tile->first_slice);
    const int slices = work->has_pillars ? STRIP_SLICES : tile->slices;
    struct span box[3] = {{0, 0}, {0, 0}, {work->slices.first + tile->first_slice, slices}};
    for (int i = 0; i < TILE_STRIPS; i++) {
        struct span *lines = &tile->lines[i];
        for (int y = first_y; y < int_min(first_y + TILE_LINES, grid->size[1]); y++)
            if (inside_of(work->parameters, tile, i, y).count > 0)
                *lines = span_hull(*lines, (struct span){y, 1});
        if (lines->count == 0)
            continue;
        const int x = tile->first_x + i * STRIP_WIDTH;
        tile->strips[i] = (struct strip){scratch,
                                         from_middle(grid, 0, x),
                                         from_middle(grid, 1, lines->first),
                                         from_middle(grid, 2, box[2].first),
                                         lines->count,
                                         slices};
        scratch += (ptrdiff_t)STRIP_WIDTH * lines->count * slices;
        box[0] = span_hull(box[0], (struct span){x, STRIP_WIDTH});
        box[1] = span_hull(box[1], *lines);
    }
    tile->box = box_of(grid, box);
    return box[0].count > 0;
}

/* A strip's voxels outside the mask are computed too, from 0, but never copied back. */
static void copy_sums(const struct backprojection *work, const struct tile *tile, bool is_back)
{
    const struct grid *grid = &work->parameters->grid;
    for (int slice = 0; slice < STRIP_SLICES; slice++)
        for (int i = 0; i < TILE_STRIPS; i++) {
            const struct strip *strip = &tile->strips[i];
            for (int line = 0; slice < strip->slices && line < strip->lines; line++) {
                const int y = tile->lines[i].first + line;
                const struct span inside = inside_of(work->parameters, tile, i, y);
                float *held = strip->sums + (ptrdiff_t)STRIP_WIDTH * (line * strip->slices + slice);
                if (slice >= tile->slices) {
                    memset(held, 0, STRIP_WIDTH * sizeof(float));
                    continue;
                }
                float *sums = work->sums + grid_slice_voxels(grid) * (size_t)(tile->first_slice + slice) +
                              (ptrdiff_t)y * grid->size[0];
                if (line + LINES_AHEAD < strip->lines)
                    __builtin_prefetch(sums + (ptrdiff_t)LINES_AHEAD * grid->size[0] + tile->first_x +
                                           (ptrdiff_t)i * STRIP_WIDTH,
                                       1);
                if (inside.count == STRIP_WIDTH) {
                    memcpy(is_back ? sums + inside.first : held, is_back ? held : sums + inside.first,
                           STRIP_WIDTH * sizeof(float));
                    continue;
                }
                if (!is_back)
                    memset(held, 0, STRIP_WIDTH * sizeof(float));
                for (int x = inside.first; x < span_end(inside); x++)
                    *(is_back ? &sums[x] : &held[x % STRIP_WIDTH]) =
                        is_back ? held[x % STRIP_WIDTH] : sums[x];
            }
        }
}

/* A view as one tile sees it, and the cells of its band that the tile samples. */
struct observation {
    struct strip_view view;
    struct span columns, rows;
};

static struct span cells_between(const struct band_axis *axis, float least, float most)
{
    return span_between((int)(fminf(fmaxf(least, axis->low), axis->high) - axis->low),
                        (int)(fminf(fmaxf(most, axis->low), axis->high) - axis->low) + 2);
}

static struct observation sampled_region(const struct backprojection *work, const struct band_shape *shape,
                                         const struct tile *tile, int position)
{
    const struct view_matrix *matrix = &work->parameters->matrices[work->slots.first + position];
    const struct band_axis *axes[2] = {&shape->across, &shape->down};
    struct observation observation = {
        .view = {.matrix = matrix,
                 .shape = shape,
                 .cells = work->bands +
                          band_cells(work->parameters, work->filtered_rows.count) * (size_t)position}};
    const struct box seen = project(matrix, &tile->box);
    if (!is_clear_of_source(matrix, seen.least[2]))
        return observation;
    observation.view.has_one_depth = has_one_depth(matrix, &tile->box, seen.least[2]);
    observation.view.stays_inside = true;
    for (int i = 0; i < 2; i++) {
        const float least = seen.least[i] + axes[i]->middle, most = seen.most[i] + axes[i]->middle;
        observation.view.stays_inside &=
            least > axes[i]->low + POSITION_MARGIN_PX && most < axes[i]->high - POSITION_MARGIN_PX;
        *(i ? &observation.rows : &observation.columns) = cells_between(axes[i], least, most);
    }
    return observation;
}

static unsigned add_strip(const struct backprojection *work, const struct strip *strip,
                          const struct observation *observation)
{
#ifdef FDK_HAVE_X86
    if (work->has_pillars)
        return pillars_add(strip, &observation->view);
    if (work->instructions == INSTRUCTIONS_AVX512)
        strip_add_avx512(strip, &observation->view);
    else if (work->instructions == INSTRUCTIONS_AVX2)
        strip_add_avx2(strip, &observation->view);
    else
#endif
        strip_add_plain(strip, &observation->view);
    (void)work;
    return 0;
}

INLINE void fetch_column(const struct backprojection *work, const struct observation *observation, int column)
{
    const ptrdiff_t floats = work->has_pillars ? 1 : 2, count = floats * observation->rows.count;
    const float *values =
        (const float *)observation->view.cells + (work->has_pillars ? BARE_OFFSET : 0) +
        floats * ((ptrdiff_t)column * observation->view.shape->pitch + observation->rows.first);
    for (ptrdiff_t i = 0; i < count; i += LINE_VALUES)
        __builtin_prefetch(values + i, 0, 2);
    __builtin_prefetch(values + count - 1, 0, 2);
}

/* Meanwhile the next view's cells are fetched, a few columns between every few lines. */
static unsigned add_view(const struct backprojection *work, const struct tile *tile,
                         const struct observation *observation, const struct observation *next)
{
    const int step =
        work->has_pillars ? PILLAR_LINES : 4 * STRIP_SLICES / int_min(work->slices.count, STRIP_SLICES);
    int pieces = 0;
    for (int i = 0; i < TILE_STRIPS; i++)
        pieces += divide_up(tile->strips[i].lines, step);
    /* Voxels that lie many pixels apart leave most of the cells between them alone. */
    const bool is_dense = next->rows.count <= 16 * STRIP_SLICES && next->columns.count <= 8 * TILE_COLUMNS;
    const int share = is_dense ? divide_up(next->columns.count, int_max(pieces, 1)) : 0;
    int column = next->columns.first;
    unsigned paths = 0;
    for (const struct strip *strip = tile->strips; strip < tile->strips + TILE_STRIPS; strip++)
        for (int line = 0; line < strip->lines; line += step) {
            for (const int end = int_min(column + share, span_end(next->columns)); column < end; column++)
                fetch_column(work, next, column);
            struct strip piece = *strip;
            piece.sums += (ptrdiff_t)STRIP_WIDTH * strip->slices * line;
            piece.y += (float)line;
            piece.lines = int_min(step, strip->lines - line);
            paths |= add_strip(work, &piece, observation);
        }
    return paths;
}

static void transpose_for_pillars(const struct backprojection *work, const struct tile *tile)
{
#ifdef FDK_HAVE_X86
    for (int i = 0; work->has_pillars && i < TILE_STRIPS; i++)
        pillars_transpose(&tile->strips[i]);
#endif
    (void)work, (void)tile;
}

static int next_position(const struct backprojection *work, int position)
{
    while (position < work->slots.count &&
           work->parameters->layout.views[work->slots.first + position] == EMPTY_SLOT)
        position++;
    return position;
}

unsigned backproject_tile(const struct backprojection *work, int index, float *scratch)
{
    struct tile tile;
    int position = next_position(work, 0);
    if (position == work->slots.count || !place_tile(work, index, scratch, &tile))
        return 0;
    const struct band_shape shape = band_shape_of(work->parameters, work->filtered_rows, work->has_pillars);
    copy_sums(work, &tile, false);
    transpose_for_pillars(work, &tile);
    unsigned paths = 0;
    for (struct observation next = sampled_region(work, &shape, &tile, position);
         position < work->slots.count;) {
        const struct observation observation = next;
        position = next_position(work, position + 1);
        next = position < work->slots.count ? sampled_region(work, &shape, &tile, position)
                                            : (struct observation){0};
        paths |= add_view(work, &tile, &observation, &next);
    }
    transpose_for_pillars(work, &tile);
    copy_sums(work, &tile, true);
    return paths;
}
