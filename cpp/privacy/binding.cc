#include "kernel.h"

#include <cstring>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <string_view>

namespace py = pybind11;
using namespace sagsin;

namespace
{

/// Anything that would need a copy is refused: the caller's own values would be left without noise.
Matrix AsMatrix(py::array& x)
{
    if (!py::isinstance<py::array_t<float>>(x))
    {
        throw py::type_error("x must be float32, not " + std::string(py::str(x.dtype())) + ".");
    }
    if (x.ndim() != 1 && x.ndim() != 2)
    {
        throw py::value_error("x must be one vector, or a matrix with one vector a row.");
    }
    if (!(x.flags() & py::array::c_style) || reinterpret_cast<uintptr_t>(x.data()) % alignof(float) != 0)
    {
        throw py::value_error("x must be contiguous in row-major order, and aligned.");
    }
    if (!x.writeable())
    {
        throw py::value_error("x is read-only.");
    }
    return {static_cast<float*>(x.mutable_data()),
            x.ndim() == 2 ? size_t(x.shape(0)) : 1,
            size_t(x.shape(x.ndim() - 1))};
}

Stream AsStream(std::string_view key, uint64_t nonce)
{
    Stream stream{{}, nonce};
    if (key.size() != sizeof stream.key)
    {
        throw py::value_error("A key is 32 bytes.");
    }
    std::memcpy(stream.key, key.data(), key.size());
    return stream;
}

py::array_t<double> ClipAndNoiseArray(const InstructionSet& simd,
                                      py::array x,
                                      double clip,
                                      float deviation,
                                      std::string_view key,
                                      size_t threads)
{
    const Matrix matrix = AsMatrix(x);
    const Stream stream = AsStream(key, 0);
    py::array_t<double> norms(std::vector<py::ssize_t>(x.shape(), x.shape() + x.ndim() - 1));
    double* out = norms.mutable_data();
    {
        py::gil_scoped_release release;
        ClipAndNoise(simd, matrix, clip, deviation, stream, threads, out);
    }
    return norms;
}

void AddNoise(const InstructionSet& simd,
              std::vector<py::array> blocks,
              const std::vector<float>& deviations,
              const std::vector<std::string>& keys,
              const std::vector<uint64_t>& nonces)
{
    std::vector<Matrix> matrices;
    for (py::array& block : blocks)
    {
        matrices.push_back(AsMatrix(block));
        if (matrices.back().rows != deviations.size())
        {
            throw py::value_error("Each block needs a row for each standard deviation.");
        }
    }
    py::gil_scoped_release release;
    for (size_t row = 0; row < deviations.size(); ++row)
    {
        const Stream stream = AsStream(keys.at(row), nonces.at(row));
        uint64_t group = 0;
        for (const Matrix& x : matrices)
        {
            simd.scaleAndNoise(x.values + row * x.columns, x.columns, 1, deviations[row], stream, group);
            group += (x.columns + GROUP_VALUES - 1) / GROUP_VALUES;
        }
    }
}

py::bytes KeyStream(const InstructionSet& simd, std::string_view key, uint64_t nonce, uint64_t group)
{
    uint32_t words[GROUP_VALUES];
    simd.keyStream(words, AsStream(key, nonce), group);
    return {reinterpret_cast<const char*>(words), sizeof words};
}

} // namespace

PYBIND11_MODULE(_kernel, module)
{
    py::class_<InstructionSet>(module, "InstructionSet")
        .def_readonly("name", &InstructionSet::name)
        .def("clip_and_noise", ClipAndNoiseArray, "(x, clip, std, key, threads) -> norms before clipping")
        .def("add_noise",
             AddNoise,
             "(blocks, stds, keys, nonces): one stream runs through row i of all blocks")
        .def("key_stream", KeyStream, "(key, nonce, group) -> the 16 ChaCha8 blocks behind 256 values");

    py::list sets;
    for (const InstructionSet* simd : SupportedInstructionSets())
    {
        sets.append(py::cast(simd, py::return_value_policy::reference));
    }
    module.attr("instruction_sets") = py::tuple(sets);
}
