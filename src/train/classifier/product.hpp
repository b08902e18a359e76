#pragma once

#include <tutti/train/classifier.hpp>

namespace tutti::train::classification {

/// A `MatrixProduct`. The order in which an element's terms are added depends on their number alone.
void add_product(MatrixView left, MatrixView right, float* sum) noexcept;

inline MatrixView transposed(MatrixView matrix) {
    return {matrix.data, matrix.columns, matrix.rows, !matrix.column_major};
}

}  // namespace tutti::train::classification
