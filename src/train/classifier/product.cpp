// A panel of the right matrix, two vectors wide, is copied to where it stays in the first cache. Each block of six rows
// of the left matrix is multiplied by it in twelve registers.
#include "train/classifier/product.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace tutti::train::classification {
namespace {

constexpr std::size_t block_rows = 6;
constexpr std::size_t panel_depth = 256;

std::size_t row_step(const MatrixView& matrix) { return matrix.column_major ? 1 : matrix.columns; }
std::size_t column_step(const MatrixView& matrix) { return matrix.column_major ? matrix.rows : 1; }

/// Its functions are inlined so that they are compiled for their caller's instruction set.
template <class Vector>
class Panel {
public:
    static constexpr std::size_t lanes = sizeof(Vector) / sizeof(float);
    static constexpr std::size_t width = 2 * lanes;

    [[gnu::always_inline]] Panel(const MatrixView& right, std::size_t first_row, std::size_t first_column)
        : rows_{first_row, std::min(panel_depth, right.rows - first_row)},
          columns_{first_column, std::min(width, right.columns - first_column)},
          sum_columns_(right.columns) {
        const std::size_t step = column_step(right);
        for (std::size_t row = 0; row < rows_.count; ++row) {
            const float* const from = right.data + (first_row + row) * row_step(right) + first_column * step;
            float* const to = &values_[row * width];
            if (step == 1 && columns_.count == width) {
                std::memcpy(to, from, width * sizeof(float));
                continue;
            }
            std::memset(to, 0, width * sizeof(float));
            for (std::size_t column = 0; column < columns_.count; ++column) to[column] = from[column * step];
        }
    }

    [[gnu::always_inline]] void add_block(const MatrixView& left, std::size_t first_row, float* sum) const {
        const std::size_t rows = std::min(block_rows, left.rows - first_row);
        const std::size_t step = column_step(left);

        // A short block repeats its last row, and drops those results.
        std::array<const float*, block_rows> factors{};
#pragma GCC unroll 6
        for (std::size_t row = 0; row < block_rows; ++row) {
            factors[row] = left.data + (first_row + std::min(row, rows - 1)) * row_step(left) + rows_.offset * step;
        }

        std::array<Vector, 2 * block_rows> totals{};
        for (std::size_t term = 0; term < rows_.count; ++term) {
            Vector low;
            Vector high;
            std::memcpy(&low, &values_[term * width], sizeof(Vector));
            std::memcpy(&high, &values_[term * width + lanes], sizeof(Vector));
#pragma GCC unroll 6
            for (std::size_t row = 0; row < block_rows; ++row) {
                const float factor = factors[row][term * step];
                totals[2 * row] += factor * low;
                totals[2 * row + 1] += factor * high;
            }
        }

        std::array<float, block_rows * width> block;
        std::memcpy(block.data(), totals.data(), sizeof(block));
        for (std::size_t row = 0; row < rows; ++row) {
            float* const to = sum + (first_row + row) * sum_columns_ + columns_.offset;
            for (std::size_t column = 0; column < columns_.count; ++column) to[column] += block[row * width + column];
        }
    }

private:
    alignas(sizeof(Vector)) std::array<float, panel_depth * width> values_;
    Share rows_;
    Share columns_;
    std::size_t sum_columns_;
};

template <class Vector>
[[gnu::always_inline]] inline void add_by_panels(const MatrixView& left, const MatrixView& right, float* sum) {
    for (std::size_t term = 0; term < right.rows; term += panel_depth) {
        for (std::size_t column = 0; column < right.columns; column += Panel<Vector>::width) {
            const Panel<Vector> panel(right, term, column);
            for (std::size_t row = 0; row < left.rows; row += block_rows) panel.add_block(left, row, sum);
        }
    }
}

using FourFloats [[gnu::vector_size(16)]] = float;

#ifdef __x86_64__
using EightFloats [[gnu::vector_size(32)]] = float;

// Chosen by hand: the resolver of `target_clones` runs before a sanitizer is ready.
[[gnu::target("avx2,fma")]] void add_with_avx2(const MatrixView& left, const MatrixView& right, float* sum) {
    add_by_panels<EightFloats>(left, right, sum);
    __builtin_ia32_vzeroupper();  // GCC omits it below -O2, and `std::exp` then takes ten times as long
}
#endif

}  // namespace

void add_product(MatrixView left, MatrixView right, float* sum) noexcept {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return add_with_avx2(left, right, sum);
#endif
    add_by_panels<FourFloats>(left, right, sum);
}

}  // namespace tutti::train::classification
