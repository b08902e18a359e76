#include "blas.hpp"

#include <cblas.h>

#include <algorithm>

namespace example {
namespace {

CBLAS_TRANSPOSE layout_of(Matrix matrix) { return matrix.transposed ? CblasTrans : CblasNoTrans; }

blasint stride_of(Matrix matrix) { return static_cast<blasint>(matrix.transposed ? matrix.rows : matrix.columns); }

bool has_avx2() {
#ifdef __x86_64__
    return __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

}  // namespace

void multiply(Matrix left, Matrix right, float* product, bool adds) {
    const auto rows = static_cast<blasint>(left.rows);
    const auto columns = static_cast<blasint>(right.columns);
    const auto terms = static_cast<blasint>(left.columns);
    if (rows == 0 || columns == 0 || terms == 0) {
        if (!adds) std::fill_n(product, left.rows * right.columns, 0);
        return;
    }
    cblas_sgemm(CblasRowMajor, layout_of(left), layout_of(right), rows, columns, terms, 1, left.values, stride_of(left),
                right.values, stride_of(right), adds ? 1 : 0, product, columns);
}

void limit_blas_threads(int threads) { openblas_set_num_threads(std::min(threads, openblas_get_num_threads())); }

std::string describe_blas() {
    const std::string kernels = openblas_get_corename();
    const int threads = openblas_get_num_threads();
    std::string text = "OpenBLAS runs its " + kernels + " kernels on " + std::to_string(threads);
    text += threads == 1 ? " thread" : " threads";
    // OpenBLAS falls back on these SSE3 kernels when the CPU is newer than itself.
    if (kernels == "Prescott" && has_avx2()) text += "; OPENBLAS_CORETYPE=Haswell would be faster on this CPU";
    return text;
}

}  // namespace example
