#include "train/trainer/sparse_rows.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <functional>
#include <numeric>

#include "train/trainer/numbers.hpp"

namespace tutti::train::detail {

void SparseRows::append(std::span<const std::int64_t> more, ConstBuffer rows) {
    const std::size_t before = indices.size() * row_length;
    bytes.resize((before + rows.count()) * size_of(type));
    tutti::detail::device_memory::copy(rows, {bytes.data() + before * size_of(type), rows.count(), type});
    indices.insert(indices.end(), more.begin(), more.end());
}

void SparseRows::coalesce(double factor) {
    std::vector<std::size_t> order(indices.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t row) { return std::pair(indices[row], row); });

    SparseRows result{type, row_length, {}, std::vector<std::byte>(bytes.size())};
    std::vector<double> sum(row_length);
    std::vector<double> addend(row_length);
    for (std::size_t at = 0; at < order.size();) {
        const std::int64_t index = indices[order[at]];
        std::ranges::fill(sum, 0);
        for (; at < order.size() && indices[order[at]] == index; ++at) {
            convert(addend, values().slice(order[at] * row_length, row_length));
            std::ranges::transform(sum, addend, sum.begin(), std::plus());
        }
        result.indices.push_back(index);
        convert(result.values().slice((result.indices.size() - 1) * row_length, row_length), sum, factor);
    }
    result.bytes.resize(result.values().count() * size_of(type));
    *this = std::move(result);
}

}  // namespace tutti::train::detail
