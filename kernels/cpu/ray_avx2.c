/* Forward projection and its transpose with AVX2, for any poses.
 *
 * A packet is eight rays of one detector column. A tile's packets cross a few planes at a time, so that the
 * voxels which they share stay in the first cache. Where x or y is the main axis, a sample's neighbours along
 * z are adjacent in memory, and two 8-byte loads fetch all four voxels. That is faster than gather
 * instructions.
 */
#include "kernels/cpu/ray_tile.h"

#include "kernels/cpu/instructions.h"

#include <immintrin.h>
#include <limits.h>

enum { LANES = 8, CHUNK_PLANES = 16, TILE_PACKETS = RAY_TILE_COLUMNS * RAY_TILE_ROWS / LANES };

/* The next packets lie further down. A column of voxels is too short for the hardware prefetcher. */
enum { PREFETCH_SLICES = 24 };

/* Rays can share a packet's loop if they have the same main axis and take the planes in the same order. The
 * kind is 2 axis + 1 if they take them from the last to the first. */
enum { RAY_KINDS = 5, NO_KIND = -1 };

struct packet {
    _Alignas(32) float start[2][LANES];
    float slope[2][LANES], step_mm[LANES], sums[LANES];
    int kinds[LANES];
    int first_plane[LANES], end_plane[LANES]; /* ahead of the source */
};

/* The rays from a pixel on, along its row or down its column. Lanes beyond `count` get no kind. Returns a bit
 * for each kind that occurs. Compilers vectorise the loop. */
static unsigned aim_packet(const struct ray_grid grid, const struct ray_view view, int column, int row,
                           int column_step, int count, struct packet *restrict packet)
{
    unsigned kinds = 0;
    for (int lane = 0; lane < LANES; lane++) {
        const struct ray ray =
            ray_of_pixel(&grid, &view, column + lane * column_step, row + lane * (1 - column_step));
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

INLINE __m256i load_ints(const int *values)
{
    return _mm256_load_si256((const __m256i *)values);
}

/* For each ray, the planes in which it may have a sample in the box, as box_planes() in ray_plain.c finds
 * them. The end may lie before the first. */
struct lane_planes {
    _Alignas(32) int first[LANES];
    int end[LANES];
};

INLINE void find_planes(const struct packet *packet, const struct box_frame *frame,
                        struct lane_planes *planes)
{
    const __m256 last = _mm256_set1_ps(frame->high[2]);
    __m256 low =
        _mm256_max_ps(_mm256_cvtepi32_ps(load_ints(packet->first_plane)), _mm256_set1_ps(frame->low[2]));
    __m256 high = _mm256_min_ps(_mm256_cvtepi32_ps(load_ints(packet->end_plane)), last);
    for (int i = 0; i < 2; i++) {
        const __m256 start = _mm256_load_ps(packet->start[i]), inverse = 1 / _mm256_load_ps(packet->slope[i]);
        const __m256 one = (frame->low[i] - BOX_MARGIN - start) * inverse,
                     other = (frame->high[i] + BOX_MARGIN - start) * inverse;
        low = _mm256_max_ps(_mm256_min_ps(one, other), low);
        high = _mm256_min_ps(_mm256_max_ps(one, other) + 1, high);
    }
    _mm256_store_si256((__m256i *)planes->first, _mm256_cvttps_epi32(_mm256_min_ps(low, last)));
    _mm256_store_si256((__m256i *)planes->end, _mm256_cvttps_epi32(_mm256_max_ps(high, _mm256_setzero_ps())));
}

/* The planes in which any of the packet's rays of one kind may have a sample in the slab. */
static struct span packet_planes(const struct packet *packet, const struct box_frame *frame, int kind)
{
    struct lane_planes planes;
    find_planes(packet, frame, &planes);
    int first = INT_MAX, end = 0;
    for (int lane = 0; lane < LANES; lane++) {
        const bool counts = (packet->kinds[lane] == kind) & (planes.first[lane] < planes.end[lane]);
        first = int_min(first, counts ? planes.first[lane] : INT_MAX);
        end = int_max(end, counts ? planes.end[lane] : 0);
    }
    return span_between(first, end);
}

INLINE __m256 are_within(const struct box_frame *frame, int other_axis, __m256 positions)
{
    return _mm256_and_ps(_mm256_cmp_ps(positions, _mm256_set1_ps(frame->low[other_axis]), _CMP_GE_OQ),
                         _mm256_cmp_ps(positions, _mm256_set1_ps(frame->high[other_axis]), _CMP_LT_OQ));
}

INLINE __m256i offsets_along(const struct box_frame *frame, int axis, __m256 indices)
{
    return _mm256_mullo_epi32(
        _mm256_sub_epi32(_mm256_cvttps_epi32(indices), _mm256_set1_epi32(frame->origins[axis])),
        _mm256_set1_epi32(frame->strides[axis]));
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
    for (int i = 0; i < 2; i++)
        inside = _mm256_and_ps(inside, are_within(frame, i, positions_in(packet, i, plane)));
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
            _mm256_store_ps(samples->fractions[i][other], positions - floors);
            offsets = _mm256_add_epi32(offsets, offsets_along(frame, other, floors));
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
                __builtin_prefetch(lines[side] +
                                   int_max(samples->offsets[i][LANES - 1] - PREFETCH_SLICES, 0));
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
        planes[i] = packet_planes(&packets[i], &frame, kind);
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
        kinds |= aim_packet(*tile->grid, *tile->view, column, tile->rows.first + row, 0, lanes, &packets[i]);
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

/* The transpose must keep the order of the rays, so it takes one ray at a time, eight planes at once. */

/* Where one ray's samples lie. */
struct ray_samples {
    _Alignas(32) float shares[RAY_BOX_SIDE][4]; /* of the voxels, in the order of ray_sample() */
    int offsets[RAY_BOX_SIDE];
};

/* From four vectors, stores the four values of each lane side by side. */
INLINE void store_interleaved(__m256 a, __m256 b, __m256 c, __m256 d, float (*values)[4])
{
    const __m256 pairs[2][2] = {{_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)},
                                {_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)}};
    for (int lane = 0; lane < LANES / 2; lane++) {
        const __m256 *pair = pairs[lane / 2];
        _mm256_storeu2_m128(values[lane + LANES / 2], values[lane],
                            lane % 2 ? _mm256_shuffle_ps(pair[0], pair[1], _MM_SHUFFLE(3, 2, 3, 2))
                                     : _mm256_shuffle_ps(pair[0], pair[1], _MM_SHUFFLE(1, 0, 1, 0)));
    }
}

/* A sample outside the box gets offset 0, where it touches only the border. */
INLINE void locate_along(const struct packet *packet, int lane, const struct box_frame *frame,
                         struct span planes, struct ray_samples *restrict samples)
{
    for (int done = 0; done < planes.count; done += LANES) {
        const __m256 indices = (float)(planes.first + done) + _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7);
        __m256i offsets = offsets_along(frame, 2, indices), inside = _mm256_set1_epi32(-1);
        __m256 hats[2][2];
        for (int i = 0; i < 2; i++) {
            const __m256 positions = _mm256_fmadd_ps(indices, _mm256_set1_ps(packet->slope[i][lane]),
                                                     _mm256_set1_ps(packet->start[i][lane])),
                         floors = _mm256_floor_ps(positions);
            hats[i][0] = 1 - (positions - floors);
            hats[i][1] = 1 + (positions - (floors + 1));
            offsets = _mm256_add_epi32(offsets, offsets_along(frame, i, floors));
            inside = _mm256_and_si256(inside, _mm256_castps_si256(are_within(frame, i, positions)));
        }
        _mm256_store_si256((__m256i *)&samples->offsets[done], _mm256_and_si256(offsets, inside));
        store_interleaved(hats[0][0] * hats[1][0], hats[0][0] * hats[1][1], hats[0][1] * hats[1][0],
                          hats[0][1] * hats[1][1], &samples->shares[done]);
    }
}

INLINE void spread_samples(const struct ray_samples *samples, int count, const struct box_frame frame,
                           float value, float *voxels)
{
    const __m128 values = _mm_set1_ps(value);
    for (int i = 0; frame.strides[1] == 1 && i < count; i++) {
        __m64 *one = (__m64 *)(voxels + samples->offsets[i]),
              *other = (__m64 *)((float *)one + frame.strides[0]);
        const __m128 around = _mm_loadh_pi(_mm_castsi128_ps(_mm_loadu_si64(one)), other),
                     sums = _mm_fmadd_ps(_mm_load_ps(samples->shares[i]), values, around);
        _mm_storeu_si64(one, _mm_castps_si128(sums));
        _mm_storeh_pi(other, sums);
    }
    for (int i = 0; frame.strides[1] != 1 && i < count; i++)
        for (int corner = 0; corner < 4; corner++) {
            const int offset =
                samples->offsets[i] + corner / 2 * frame.strides[0] + corner % 2 * frame.strides[1];
            voxels[offset] = fmaf(samples->shares[i][corner], value, voxels[offset]);
        }
}

void ray_transpose_avx2(const struct ray_tile *tile, const struct voxel_box *box)
{
    const struct box_frame frames[3] = {box_frame_of(box, 0, false), box_frame_of(box, 1, false),
                                        box_frame_of(box, 2, false)};
    const float *pixels = tile->pixels;
    for (int row = tile->rows.first; row < span_end(tile->rows); row++, pixels += tile->grid->columns)
        for (int column = tile->columns.first; column < span_end(tile->columns); column += LANES) {
            struct packet packet;
            struct lane_planes planes = {0};
            const int lanes = int_min(LANES, span_end(tile->columns) - column);
            aim_packet(*tile->grid, *tile->view, column, row, 1, lanes, &packet);
            for (int lane = 0, axis = -1; lane < lanes; lane++) {
                if (packet.kinds[lane] / 2 != axis) {
                    axis = packet.kinds[lane] / 2;
                    find_planes(&packet, &frames[axis], &planes);
                }
                struct ray_samples samples;
                const struct span own = span_between(planes.first[lane], planes.end[lane]);
                locate_along(&packet, lane, &frames[axis], own, &samples);
                spread_samples(&samples, own.count, frames[axis],
                               packet.step_mm[lane] * pixels[column + lane], box->voxels);
            }
        }
}
