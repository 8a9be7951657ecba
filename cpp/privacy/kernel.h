// Clipping and Gaussian noise on the rows of a matrix, in place.
#pragma once

#include "simd.h"

#include <vector>

namespace sagsin
{

struct Matrix
{
    float* values;
    size_t rows;
    size_t columns;
};

/// Those that this CPU has, fastest first.
std::vector<const InstructionSet*> SupportedInstructionSets();

/**
 * Scales each row to a norm of at most `clip`, then adds noise. Row r draws from nonce `stream.nonce + r`.
 * A row that is not finite counts as zero. `norms` receives each row's norm before clipping.
 */
void ClipAndNoise(const InstructionSet& simd,
                  Matrix x,
                  double clip,
                  float deviation,
                  Stream stream,
                  size_t threads,
                  double* norms);

} // namespace sagsin
