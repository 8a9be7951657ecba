// The loops that run on vector instructions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sagsin
{

/// Noise is made 16 ChaCha blocks at a time, whatever the vector width, so every CPU gives the same sequence.
constexpr size_t GROUP_BLOCKS = 16;
constexpr size_t BLOCK_WORDS = 16;
constexpr size_t GROUP_VALUES = GROUP_BLOCKS * BLOCK_WORDS;

/// One ChaCha8 key stream.
struct Stream
{
    uint32_t key[8];
    uint64_t nonce;
};

struct InstructionSet
{
    const char* name;
    /// In double precision, in which no float's square overflows or vanishes.
    double (*sumOfSquares)(const float* x, size_t count);
    /// x ← scale·x + deviation·N(0, 1), where x[0] is the first value of the stream's group `firstGroup`.
    void (*scaleAndNoise)(
        float* x, size_t count, float scale, float deviation, const Stream& stream, uint64_t firstGroup);
    /// The GROUP_VALUES words behind one group's noise, block after block.
    void (*keyStream)(uint32_t* words, const Stream& stream, uint64_t group);
};

extern const InstructionSet portable;
extern const InstructionSet avx2;
extern const InstructionSet avx512;

} // namespace sagsin
