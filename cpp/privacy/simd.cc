// Compiled once for each instruction set. It calls no inline library function: the linker would keep one copy
// of that, perhaps with instructions that this CPU lacks.
#include "simd.h"

#include <cstring>

#define QUOTE(word) #word
#define QUOTE_VALUE(macro) QUOTE(macro)

namespace sagsin
{
namespace
{

constexpr size_t LANES = SIMD_LANES;
constexpr int ROUNDS = 8;

using Words = uint32_t __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));
using Floats = float __attribute__((vector_size(4 * LANES)));

template <int Bits>
Words Rotate(Words x)
{
    return (x << Bits) | (x >> (32 - Bits));
}

[[gnu::always_inline]] inline void QuarterRound(Words& a, Words& b, Words& c, Words& d)
{
    a += b;
    d = Rotate<16>(d ^ a);
    c += d;
    b = Rotate<12>(b ^ c);
    a += b;
    d = Rotate<8>(d ^ a);
    c += d;
    b = Rotate<7>(b ^ c);
}

/// One ChaCha block a lane, with a 64-bit counter and nonce. `firstBlock` is a multiple of LANES.
/// `alongside(round)` runs after each round, and `out` is written last.
template <typename Work>
[[gnu::always_inline]] inline void ChaCha(Words (&out)[BLOCK_WORDS],
                                          const Stream& stream,
                                          uint64_t firstBlock,
                                          Work alongside)
{
    constexpr uint32_t EXPAND_32_BYTE_K[] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    constexpr uint32_t LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Words input[BLOCK_WORDS];
    for (size_t i = 0; i < 12; ++i)
    {
        input[i] = Words{} + (i < 4 ? EXPAND_32_BYTE_K[i] : stream.key[i - 4]);
    }
    std::memcpy(&input[12], LANE_NUMBERS, sizeof(Words));
    input[12] += uint32_t(firstBlock);
    input[13] = Words{} + uint32_t(firstBlock >> 32);
    input[14] = Words{} + uint32_t(stream.nonce);
    input[15] = Words{} + uint32_t(stream.nonce >> 32);

    Words x[BLOCK_WORDS];
    for (size_t i = 0; i < BLOCK_WORDS; ++i)
    {
        x[i] = input[i];
    }
    for (int round = 0; round < ROUNDS; round += 2)
    {
        QuarterRound(x[0], x[4], x[8], x[12]);
        QuarterRound(x[1], x[5], x[9], x[13]);
        QuarterRound(x[2], x[6], x[10], x[14]);
        QuarterRound(x[3], x[7], x[11], x[15]);
        alongside(round);
        QuarterRound(x[0], x[5], x[10], x[15]);
        QuarterRound(x[1], x[6], x[11], x[12]);
        QuarterRound(x[2], x[7], x[8], x[13]);
        QuarterRound(x[3], x[4], x[9], x[14]);
        alongside(round + 1);
    }
    for (size_t i = 0; i < BLOCK_WORDS; ++i)
    {
        out[i] = x[i] + input[i];
    }
}

Floats ToFloats(Words x)
{
    return __builtin_convertvector(Ints(x), Floats);
}

/// √(−2 ln u), for u in (0, 1].
[[gnu::always_inline]] inline Floats Radius(Floats u)
{
    // u = m·2^e with m in [√½, √2), and ln m = 2·artanh s, whose series is exact to float precision by s^9.
    constexpr uint32_t SQRT_HALF_BITS = 0x3f3504f3;
    const Words exponent = Words(Ints(Words(u) - SQRT_HALF_BITS) >> 23);
    const Floats m = Floats(Words(u) - (exponent << 23));
    const Floats s = (1.0f - m) / (1.0f + m);
    const Floats q = s * s;
    const Floats series = 4.0f + q * (4.0f / 3 + q * (4.0f / 5 + q * (4.0f / 7 + q * (4.0f / 9))));
    const Floats squared = s * series - ToFloats(exponent) * 1.38629436112f; // 2 ln 2
    Floats radius;
#pragma GCC unroll 1 // so that the loop vectoriser sees it, and makes it one instruction
    for (size_t lane = 0; lane < LANES; ++lane)
    {
        radius[lane] = __builtin_sqrtf(squared[lane]);
    }
    return radius;
}

/// Box–Muller. Of 64 bits, 40 go to the radius, so that the tails reach 7.5σ, and 24 to the direction.
[[gnu::always_inline]] inline void Gaussians(Words a, Words b, Floats& first, Floats& second)
{
    const Floats u = ToFloats(a >> 1) * 0x1p-31f + (ToFloats(b & 0x1ff) * 0x1p-40f + 0x1p-41f);
    const Floats radius = Radius(u);

    // An angle in the right half-plane, and a sign that mirrors it to the left.
    const Floats angle = ToFloats((b & ~0x1ffu) | 0x100) * float(3.14159265358979 * 0x1p-32);
    const Floats q = angle * angle;
    Floats sine = Floats{} - 1.0f / 39916800;
    Floats cosine = Floats{} + 1.0f / 479001600;
    constexpr float SINE_SERIES[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1};
    constexpr float COSINE_SERIES[] = {-1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1};
    for (float term : SINE_SERIES)
    {
        sine = sine * q + term;
    }
    for (float term : COSINE_SERIES)
    {
        cosine = cosine * q + term;
    }
    first = radius * Floats(Words(cosine) ^ (a << 31));
    second = radius * (sine * angle);
}

/// Word w of a group's block b makes value w·16 + b, so that no lanes need be transposed.
void NoiseGroups(float* x, size_t groups, float scale, float deviation, Stream stream, uint64_t firstGroup)
{
    const uint64_t firstBlock = firstGroup * GROUP_BLOCKS;
    Words words[BLOCK_WORDS];
    ChaCha(words, stream, firstBlock, [](size_t) {});
    for (size_t block = 0; block < groups * GROUP_BLOCKS; block += LANES)
    {
        // The cipher's rounds wait on one another, so each round of the next blocks also turns two words into
        // noise.
        static_assert(2 * ROUNDS == BLOCK_WORDS);
        float* column = x + block / GROUP_BLOCKS * GROUP_VALUES + block % GROUP_BLOCKS;
        ChaCha(words, stream, firstBlock + block + LANES, [&](size_t round) __attribute__((always_inline)) {
            Floats noise[2];
            Gaussians(words[2 * round], words[2 * round + 1], noise[0], noise[1]);
            for (size_t i = 0; i < 2; ++i)
            {
                float* place = column + (2 * round + i) * GROUP_BLOCKS;
                Floats values;
                std::memcpy(&values, place, sizeof values);
                values = values * scale + noise[i] * deviation;
                std::memcpy(place, &values, sizeof values);
            }
        });
    }
}

void ScaleAndNoise(float* x, size_t count, float scale, float deviation, const Stream& stream, uint64_t group)
{
    const size_t whole = count / GROUP_VALUES;
    if (whole > 0)
    {
        NoiseGroups(x, whole, scale, deviation, stream, group);
    }
    if (const size_t bytesLeft = count % GROUP_VALUES * sizeof(float))
    {
        float tail[GROUP_VALUES] = {};
        std::memcpy(tail, x + whole * GROUP_VALUES, bytesLeft);
        NoiseGroups(tail, 1, scale, deviation, stream, group + whole);
        std::memcpy(x + whole * GROUP_VALUES, tail, bytesLeft);
    }
}

double SumOfSquares(const float* x, size_t count)
{
    constexpr size_t SUMS = 32; // independent, to hide the adder's latency
    double sums[SUMS] = {};
    for (; count >= SUMS; count -= SUMS, x += SUMS)
    {
        for (size_t i = 0; i < SUMS; ++i)
        {
            sums[i] += double(x[i]) * x[i];
        }
    }
    double total = 0;
    for (size_t i = 0; i < count; ++i)
    {
        total += double(x[i]) * x[i];
    }
    for (double sum : sums)
    {
        total += sum;
    }
    return total;
}

void KeyStream(uint32_t* out, const Stream& stream, uint64_t group)
{
    for (size_t block = 0; block < GROUP_BLOCKS; block += LANES)
    {
        Words words[BLOCK_WORDS];
        ChaCha(words, stream, group * GROUP_BLOCKS + block, [](size_t) {});
        for (size_t i = 0; i < LANES * BLOCK_WORDS; ++i)
        {
            *out++ = words[i % BLOCK_WORDS][i / BLOCK_WORDS];
        }
    }
}

} // namespace

const InstructionSet SIMD_NAME = {QUOTE_VALUE(SIMD_NAME), SumOfSquares, ScaleAndNoise, KeyStream};

} // namespace sagsin
