/* tile_simd.h, eight floats at a time. */
#include "kernels/cpu/tile_simd.h"

void tile_add_avx2(const struct tile *tile, const struct tile_view *view, struct prefetcher *ahead)
{
    add_tile(tile, view, ahead);
}
