// What the examples need of OpenBLAS.
#pragma once

#include <cstddef>
#include <string>

namespace example {

/// A view of a matrix that is stored row by row, or column by column if it is `transposed`.
struct Matrix {
    const float* values;
    std::size_t rows;
    std::size_t columns;
    bool transposed = false;
};

inline Matrix transpose(Matrix matrix) { return {matrix.values, matrix.columns, matrix.rows, !matrix.transposed}; }

/// Writes `left` times `right` to `product`, row by row, or `adds` it. Any extent may be zero.
void multiply(Matrix left, Matrix right, float* product, bool adds = false);

/// Lowers the number of threads that `multiply` uses to `threads`, if it is higher.
void limit_blas_threads(int threads);

/// Says which kernels and how many threads are in use, and how to get better kernels if this CPU can run them.
std::string describe_blas();

}  // namespace example
