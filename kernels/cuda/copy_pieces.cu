// Copies many pieces within a GPU's memory in one launch. A call of cudaMemcpyAsync() for each image of a
// caller's array would take longer than reconstructing a small scan.
#include "kernels/cuda/launch.h"

namespace
{

constexpr int BLOCK_THREADS = 256, MOST_PIECE_BLOCKS = 64;

struct copy_launch {
    char *buffer;
    copy_piece pieces[LAUNCH_PIECES];
    bool is_inwards;
};

template <typename Word> __global__ void __launch_bounds__(BLOCK_THREADS) copy(const copy_launch launch)
{
    const copy_piece piece = launch.pieces[blockIdx.y];
    const unsigned row_words = piece.row_bytes / sizeof(Word), words = row_words * piece.rows;
    Word *inside = reinterpret_cast<Word *>(launch.buffer + piece.offset_bytes);
    for (unsigned i = blockIdx.x * BLOCK_THREADS + threadIdx.x; i < words; i += gridDim.x * BLOCK_THREADS) {
        Word *outside =
            reinterpret_cast<Word *>(piece.memory + i / row_words * piece.pitch_bytes) + i % row_words;
        if (launch.is_inwards)
            inside[i] = *outside;
        else
            *outside = inside[i];
    }
}

} // namespace

cudaError_t launch_copy_pieces(char *buffer, const copy_piece *pieces, int count, bool is_inwards,
                               cudaStream_t stream)
{
    copy_launch launch = {buffer, {}, is_inwards};
    uint64_t address_bits = reinterpret_cast<uintptr_t>(buffer);
    for (int i = 0; i < count; i++) {
        launch.pieces[i] = pieces[i];
        address_bits |= reinterpret_cast<uintptr_t>(pieces[i].memory) | pieces[i].offset_bytes |
                        pieces[i].row_bytes | pieces[i].pitch_bytes;
    }
    void (*kernel)(copy_launch) = address_bits % 16 == 0  ? copy<uint4>
                                  : address_bits % 4 == 0 ? copy<unsigned>
                                                          : copy<char>;
    const int blocks = size_count(pieces->row_bytes * pieces->rows, 16 * BLOCK_THREADS, 1, MOST_PIECE_BLOCKS);
    void *arguments[] = {&launch};
    return cudaLaunchKernel(reinterpret_cast<const void *>(kernel), dim3(blocks, count), dim3(BLOCK_THREADS),
                            arguments, 0, stream);
}
