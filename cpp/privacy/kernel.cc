#include "kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <thread>

namespace sagsin
{
namespace
{

/// Rows are cut at fixed places and the pieces summed in order, so no result depends on the thread count.
constexpr size_t PIECE_VALUES = 256 * GROUP_VALUES;
/// With less to do, a thread costs more to start than it saves.
constexpr size_t MIN_VALUES_PER_THREAD = 4 * PIECE_VALUES;

template <typename Work>
void ForEach(size_t count, size_t threads, const Work& work)
{
    const auto share = [&](size_t thread) {
        for (size_t i = count * thread / threads; i < count * (thread + 1) / threads; ++i)
        {
            work(i);
        }
    };
    std::vector<std::jthread> others;
    for (size_t thread = 1; thread < threads; ++thread)
    {
        others.emplace_back(share, thread);
    }
    share(0);
}

/// The factor that clips a row. It is a shade low, so that rounding to float never leaves a norm above
/// `clip`.
double ClipFactor(double norm, double clip)
{
    if (!std::isfinite(norm))
    {
        return 0;
    }
    return norm > clip ? clip / norm * (1 - 0x1p-23) : 1;
}

} // namespace

std::vector<const InstructionSet*> SupportedInstructionSets()
{
    std::vector<const InstructionSet*> sets;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
    {
        sets.push_back(&avx512);
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    {
        sets.push_back(&avx2);
    }
#endif
    sets.push_back(&portable);
    return sets;
}

void ClipAndNoise(const InstructionSet& simd,
                  Matrix x,
                  double clip,
                  float deviation,
                  Stream stream,
                  size_t threads,
                  double* norms)
{
    threads = std::max<size_t>(1, std::min(threads, x.rows * x.columns / MIN_VALUES_PER_THREAD));
    const size_t piecesPerRow = (x.columns + PIECE_VALUES - 1) / PIECE_VALUES;
    const auto forEachPiece = [&](const auto& work) {
        ForEach(x.rows * piecesPerRow, threads, [&](size_t piece) {
            const size_t row = piece / piecesPerRow;
            const size_t first = piece % piecesPerRow * PIECE_VALUES;
            work(row, first, x.values + row * x.columns + first, std::min(PIECE_VALUES, x.columns - first));
        });
    };

    std::vector<double> squares(x.rows * piecesPerRow);
    forEachPiece([&](size_t row, size_t first, const float* values, size_t count) {
        squares[row * piecesPerRow + first / PIECE_VALUES] = simd.sumOfSquares(values, count);
    });
    for (size_t row = 0; row < x.rows; ++row)
    {
        const double* pieces = squares.data() + row * piecesPerRow;
        norms[row] = std::sqrt(std::accumulate(pieces, pieces + piecesPerRow, 0.0));
    }

    forEachPiece([&](size_t row, size_t first, float* values, size_t count) {
        double factor = ClipFactor(norms[row], clip);
        if (!std::isnormal(float(factor))) // too small for a float, or the zero that must also erase NaN
        {
            std::transform(values, values + count, values, [factor](float value) {
                return factor > 0 ? float(value * factor) : 0.0f;
            });
            factor = 1;
        }
        Stream rowStream = stream;
        rowStream.nonce += row;
        simd.scaleAndNoise(values, count, float(factor), deviation, rowStream, first / GROUP_VALUES);
    });
}

} // namespace sagsin
