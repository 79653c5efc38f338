/* Forward projection with AVX2, for any poses.
 *
 * A packet is eight rays of one detector column. A tile's packets cross a few planes at a time, so that the
 * voxels which they share stay in the first cache. Where x or y is the main axis, a sample's neighbours along
 * z are adjacent in memory, and two 8-byte loads fetch all four voxels. That is faster than gather
 * instructions.
 */
#include "kernels/cpu/ray_tile.h"

#include <immintrin.h>
#include <limits.h>

enum { LANES = 8, CHUNK_PLANES = 16, TILE_PACKETS = RAY_TILE_COLUMNS * RAY_TILE_ROWS / LANES };

/* Rays can share a packet's loop if they have the same main axis and take the planes in the same order. The
 * kind is 2 axis + 1 if they take them from the last to the first. */
enum { RAY_KINDS = 5, NO_KIND = -1 };

struct packet {
    _Alignas(32) float start[2][LANES];
    float slope[2][LANES], step_mm[LANES], sums[LANES];
    int kinds[LANES];
    int first_plane[LANES], end_plane[LANES]; /* ahead of the source */
};

/* Lanes beyond `count` get no kind. Returns a bit for each kind that occurs. */
static unsigned aim_packet(const struct ray_grid grid, const struct ray_view view, int column, int first_row,
                           int count, struct packet *restrict packet)
{
    unsigned kinds = 0;
    for (int lane = 0; lane < LANES; lane++) {
        const struct ray ray = ray_of_pixel(&grid, &view, column, first_row + lane);
        const int kind = 2 * ray.axis + !ray_rises(&ray);
        for (int i = 0; i < 2; i++) {
            packet->start[i][lane] = ray.start[i];
            packet->slope[i][lane] = ray.slope[i];
        }
        packet->step_mm[lane] = ray.step_mm;
        packet->first_plane[lane] = ray.first_plane;
        packet->end_plane[lane] = ray.end_plane;
        packet->kinds[lane] = lane < count ? kind : NO_KIND;
        kinds |= 1u << kind;
    }
    return kinds;
}

/* The planes in which any of the packet's rays of one kind may have a sample in the slab. */
static struct span packet_planes(const struct box_frame frame, int kind, const struct packet *packet)
{
    int first = INT_MAX, end = 0;
    for (int lane = 0; lane < LANES; lane++) {
        const struct ray ray = {.first_plane = packet->first_plane[lane],
                                .end_plane = packet->end_plane[lane],
                                .start = {packet->start[0][lane], packet->start[1][lane]},
                                .slope = {packet->slope[0][lane], packet->slope[1][lane]}};
        const struct span planes = box_planes(&frame, &ray);
        const bool counts = (packet->kinds[lane] == kind) & (planes.count > 0);
        first = int_min(first, counts ? planes.first : INT_MAX);
        end = int_max(end, counts ? span_end(planes) : 0);
    }
    return span_between(first, end);
}

INLINE __m256i load_ints(const int *values)
{
    return _mm256_load_si256((const __m256i *)values);
}

INLINE __m256 positions_in(const struct packet *packet, int other_axis, int plane)
{
    return _mm256_fmadd_ps(_mm256_set1_ps((float)plane), _mm256_load_ps(packet->slope[other_axis]),
                           _mm256_load_ps(packet->start[other_axis]));
}

/* All ones in the lanes of that kind whose sample in a plane belongs to the slab. */
INLINE __m256i lanes_inside(const struct packet *packet, const struct box_frame *frame, int kind, int plane)
{
    const __m256i planes = _mm256_set1_epi32(plane);
    __m256 inside = _mm256_castsi256_ps(_mm256_andnot_si256(
        _mm256_cmpgt_epi32(load_ints(packet->first_plane), planes),
        _mm256_and_si256(_mm256_cmpgt_epi32(load_ints(packet->end_plane), planes),
                         _mm256_cmpeq_epi32(load_ints(packet->kinds), _mm256_set1_epi32(kind)))));
    for (int i = 0; i < 2; i++) {
        const __m256 positions = positions_in(packet, i, plane);
        inside = _mm256_and_ps(inside, _mm256_cmp_ps(positions, _mm256_set1_ps(frame->low[i]), _CMP_GE_OQ));
        inside = _mm256_and_ps(inside, _mm256_cmp_ps(positions, _mm256_set1_ps(frame->high[i]), _CMP_LT_OQ));
    }
    return _mm256_castps_si256(inside);
}

/* Where a packet's samples lie, in the order in which they are added. */
struct samples {
    _Alignas(32) float fractions[CHUNK_PLANES][2][LANES];
    int offsets[CHUNK_PLANES][LANES];
};

/* A lane with no sample gets offset 0, where the box's corner has four zeros. */
INLINE void locate(const struct packet *packet, const struct box_frame *frame, int kind, struct span planes,
                   bool are_all_inside, struct samples *restrict samples)
{
    const int step = kind % 2 ? -1 : 1;
    int plane = step > 0 ? planes.first : span_end(planes) - 1;
    for (int i = 0; i < planes.count; i++, plane += step) {
        __m256i offsets = _mm256_set1_epi32((plane - frame->origins[2]) * frame->strides[2]);
        for (int other = 0; other < 2; other++) {
            const __m256 positions = positions_in(packet, other, plane), floors = _mm256_floor_ps(positions);
            const __m256i indices =
                _mm256_sub_epi32(_mm256_cvttps_epi32(floors), _mm256_set1_epi32(frame->origins[other]));
            _mm256_store_ps(samples->fractions[i][other], _mm256_sub_ps(positions, floors));
            offsets = _mm256_add_epi32(offsets,
                                       _mm256_mullo_epi32(indices, _mm256_set1_epi32(frame->strides[other])));
        }
        if (!are_all_inside)
            offsets = _mm256_and_si256(offsets, lanes_inside(packet, frame, kind, plane));
        _mm256_store_si256((__m256i *)samples->offsets[i], offsets);
    }
}

INLINE __m256 load_pair(const float *voxels)
{
    return _mm256_castsi256_ps(_mm256_broadcastq_epi64(_mm_loadl_epi64((const __m128i *)voxels)));
}

/* The pairs of voxels at four offsets. A broadcast needs only a load port, and a blend any vector port. */
INLINE __m256 load_pairs(const float *voxels, const int *offsets, int first_lane)
{
    const int *at = offsets + first_lane;
    return _mm256_blend_ps(_mm256_blend_ps(load_pair(voxels + at[0]), load_pair(voxels + at[1]), 0x0c),
                           _mm256_blend_ps(load_pair(voxels + at[4]), load_pair(voxels + at[5]), 0xc0), 0xf0);
}

INLINE __m256 interpolate(__m256 fraction, __m256 low, __m256 high)
{
    return _mm256_fmadd_ps(fraction, _mm256_sub_ps(high, low), low);
}

INLINE void add_samples(const struct samples *samples, int count, const struct box_frame *frame,
                        const float *voxels, bool has_pairs, struct packet *packet)
{
    const __m256 step_mm = _mm256_load_ps(packet->step_mm);
    const float *lines[2] = {voxels, voxels + frame->strides[0]};
    __m256 sums = _mm256_load_ps(packet->sums);
    for (int i = 0; i < count; i++) {
        __m256 around[2][2];
        for (int side = 0; side < 2; side++)
            if (has_pairs) {
                const __m256 some = load_pairs(lines[side], samples->offsets[i], 0),
                             others = load_pairs(lines[side], samples->offsets[i], 2);
                around[side][0] = _mm256_shuffle_ps(some, others, _MM_SHUFFLE(2, 0, 2, 0));
                around[side][1] = _mm256_shuffle_ps(some, others, _MM_SHUFFLE(3, 1, 3, 1));
            } else {
                const __m256i offsets = load_ints(samples->offsets[i]);
                around[side][0] = _mm256_i32gather_ps(lines[side], offsets, sizeof(float));
                around[side][1] =
                    _mm256_i32gather_ps(lines[side] + frame->strides[1], offsets, sizeof(float));
            }
        const __m256 first = _mm256_load_ps(samples->fractions[i][0]);
        const __m256 sample = interpolate(_mm256_load_ps(samples->fractions[i][1]),
                                          interpolate(first, around[0][0], around[1][0]),
                                          interpolate(first, around[0][1], around[1][1]));
        sums = _mm256_fmadd_ps(step_mm, sample, sums);
    }
    _mm256_store_ps(packet->sums, sums);
}

/* Positions are monotonic along a ray, so if it is inside in the first and the last plane, it is in all. */
static void add_planes(struct packet *packet, const struct box_frame *frame, int kind, struct span planes,
                       const float *voxels)
{
    struct samples samples;
    const __m256i inside = _mm256_and_si256(lanes_inside(packet, frame, kind, planes.first),
                                            lanes_inside(packet, frame, kind, span_end(planes) - 1));
    if (_mm256_movemask_epi8(inside) == -1)
        locate(packet, frame, kind, planes, true, &samples);
    else
        locate(packet, frame, kind, planes, false, &samples);
    if (frame->strides[1] == 1)
        add_samples(&samples, planes.count, frame, voxels, true, packet);
    else
        add_samples(&samples, planes.count, frame, voxels, false, packet);
}

static void add_kind(struct packet *packets, int count, int kind, const struct voxel_box *slab)
{
    const struct box_frame frame = box_frame_of(slab, kind / 2, true);
    struct span planes[TILE_PACKETS], all = {0};
    for (int i = 0; i < count; i++) {
        planes[i] = packet_planes(frame, kind, &packets[i]);
        all = span_hull(all, planes[i]);
    }
    for (int done = 0; done < all.count; done += CHUNK_PLANES) {
        const struct span chunk = {kind % 2 ? span_end(all) - done - CHUNK_PLANES : all.first + done,
                                   CHUNK_PLANES};
        for (int i = 0; i < count; i++) {
            const struct span own = span_overlap(chunk, planes[i]);
            if (own.count > 0)
                add_planes(&packets[i], &frame, kind, own, slab->voxels);
        }
    }
}

void ray_project_avx2(const struct ray_tile *tile, const struct voxel_box *slab)
{
    struct packet packets[TILE_PACKETS];
    const ptrdiff_t pitch = tile->grid->columns;
    const int per_column = divide_up(tile->rows.count, LANES), count = per_column * tile->columns.count;
    unsigned kinds = 0;
    for (int i = 0; i < count; i++) {
        const int column = tile->columns.first + i / per_column, row = i % per_column * LANES;
        const int lanes = int_min(LANES, tile->rows.count - row);
        kinds |= aim_packet(*tile->grid, *tile->view, column, tile->rows.first + row, lanes, &packets[i]);
        for (int lane = 0; lane < LANES; lane++)
            packets[i].sums[lane] = lane < lanes ? tile->pixels[(row + lane) * pitch + column] : 0;
    }
    for (int kind = 0; kind < RAY_KINDS; kind++)
        if (kinds >> kind & 1)
            add_kind(packets, count, kind, slab);
    for (int i = 0; i < count; i++) {
        const int column = tile->columns.first + i / per_column, row = i % per_column * LANES;
        for (int lane = 0; lane < int_min(LANES, tile->rows.count - row); lane++)
            tile->pixels[(row + lane) * pitch + column] = packets[i].sums[lane];
    }
}

void ray_transpose_avx2(const struct ray_tile *tile, const struct voxel_box *box)
{
    ray_transpose_tile(tile, box);
}
