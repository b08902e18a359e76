#include "train/elastic/digests.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <string_view>

#include "base/mix.hpp"
#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

/// The padding of a struct may differ between equal values.
bool is_compared(const Digests::Tensor& tensor) noexcept {
    return tensor.description.distribution == tutti::detail::checkpoint::Distribution::shared &&
           tensor.buffer.type() != ElementType::opaque;
}

bool are_alike(std::span<const Digests::Summary> summaries) {
    std::map<std::uint64_t, std::uint64_t> first;
    for (const Digests::Summary& summary : summaries) {
        for (const auto& [sharers, digest] : summary) {
            if (first.try_emplace(sharers, digest).first->second != digest) return false;
        }
    }
    return true;
}

}  // namespace

Digests::Digests(std::span<const Tensor> tensors, std::span<const std::vector<std::byte>> bytes)
    : tensors_(tensors), by_tensor_(bytes.size()) {
    for (std::size_t index = 0; index < bytes.size(); ++index) {
        if (!is_compared(tensors[index])) continue;
        const std::string_view text(reinterpret_cast<const char*>(bytes[index].data()), bytes[index].size());
        by_tensor_[index] = {tensors[index].description.sharers.fingerprint, std::hash<std::string_view>()(text)};
    }
}

Digests::Summary Digests::summary() const {
    std::map<std::uint64_t, std::uint64_t> by_set;
    for (const auto& [sharers, digest] : by_tensor_) {
        if (sharers != 0) by_set[sharers] = tutti::detail::mix(by_set[sharers], digest);
    }
    return {by_set.begin(), by_set.end()};
}

Task<> Digests::compare(ProcessSet set, std::span<const Summary> summaries, std::int64_t step) const {
    if (are_alike(summaries)) co_return;
    const std::vector<Summary> all = co_await set.allgather_value(by_tensor_, {.name = "commit"});
    for (std::size_t index = 0; index < tensors_.size(); ++index) {
        std::map<std::uint64_t, int> first_sharers;
        for (int rank = 0; rank < set.size(); ++rank) {
            const int first = first_sharers.try_emplace(all[rank][index].first, rank).first->second;
            if (all[rank][index] == all[first][index]) continue;
            const std::vector blamed{set.members()[first], set.members()[rank]};
            throw Error(Errc::mismatch,
                        fmt::format("step {} cannot be committed: ranks {} and {} share {}, but have different values "
                                    "in it; add all state that the update keeps, and add as a member's own whatever "
                                    "differs on purpose",
                                    step, blamed[0], blamed[1], tutti::detail::quote(tensors_[index].description.name)),
                        blamed);
        }
    }
}

}  // namespace tutti::train::detail
