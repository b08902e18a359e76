#include "train/classifier/gather.hpp"

#include <tutti/when_all.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "train/common/agreement.hpp"
#include "train/common/waiting.hpp"

namespace tutti::train {
namespace {

constexpr std::string_view gather_name = "allgather_backward";

struct GatherCall {
    std::size_t out_count = 0;
    std::size_t in_count = 0;
    ElementType out_type{};
    ElementType in_type{};
    std::optional<std::int64_t> overlap;  ///< If the buffers overlap, how many bytes into the first the second begins.
    std::string problem;                  ///< Of a tensor that is no buffer.
};

void tutti_serialize(auto& archive, GatherCall& call) {
    archive(call.out_count, call.in_count, call.out_type, call.in_type, call.overlap, call.problem);
}

GatherCall gather_call(const ConstBuffer& out, const ConstBuffer& in) {
    GatherCall call{out.count(), in.count(), out.type(), in.type(), {}, {}};
    for (const ConstBuffer* buffer : {&out, &in}) {
        if (const char* problem = tutti::detail::view_of(*buffer).problem) call.problem = problem;
    }
    const auto begin = [](const ConstBuffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data()); };
    const auto end = [&](const ConstBuffer& buffer) { return begin(buffer) + buffer.count() * buffer.element_size(); };
    if (std::max(begin(out), begin(in)) < std::min(end(out), end(in)))
        call.overlap = static_cast<std::int64_t>(begin(in) - begin(out));
    return call;
}

using tutti::detail::is_floating;

/// What is wrong with a member's call, if anything. Its part begins at `offset` of `total` elements.
std::string find_bad_gather(const GatherCall& call, ElementType first_type, std::size_t offset, std::size_t total) {
    if (!call.problem.empty()) return "passed a tensor that " + call.problem;
    if (!is_floating(call.out_type) || call.in_type != call.out_type) {
        return fmt::format("passed {} and {}, but needs one floating type that is real and has 16 bits or more",
                           name_of(call.out_type), name_of(call.in_type));
    }
    if (call.out_type != first_type) {
        return fmt::format("passed {}, but the first member {}", name_of(call.out_type), name_of(first_type));
    }
    if (call.overlap && std::cmp_not_equal(*call.overlap, offset * size_of(call.out_type))) {
        return "passed gradients that overlap; keep them apart, or pass this member's own part of the first";
    }
    if (call.out_count == total) return {};
    return fmt::format("passed an out_gradient of {} elements, but the members' in_gradients add up to {}",
                       call.out_count, total);
}

std::vector<std::size_t> checked_counts(const ProcessSet& set, const std::vector<GatherCall>& calls) {
    std::vector<std::size_t> counts;
    for (const GatherCall& call : calls) counts.push_back(call.in_count);
    const std::size_t total = std::reduce(counts.begin(), counts.end());
    std::vector<detail::MemberReport> reports;
    for (std::size_t rank = 0, offset = 0; rank < calls.size(); offset += counts[rank++])
        reports.push_back({find_bad_gather(calls[rank], calls[0].out_type, offset, total)});
    detail::Agreement{set, gather_name}.check(reports);
    return counts;
}

}  // namespace

Task<> classification::reduce_scatter_ragged(ProcessSet set, ConstBuffer whole, Buffer part,
                                             std::vector<std::size_t> counts) {
    if (std::ranges::min(counts) == std::ranges::max(counts)) {
        co_await set.reduce_scatter(whole, part, {.name = gather_name});
        co_return;
    }
    // A reduction for each piece needs no padded copy, which on a device would have to be allocated there.
    std::vector<Future<>> reductions;
    std::size_t offset = 0;
    for (int root = 0; root < set.size(); offset += counts[root++]) {
        if (counts[root] == 0) continue;
        reductions.push_back(set.reduce(whole.slice(offset, counts[root]), part, {.root = root, .name = gather_name}));
    }
    co_await when_all(std::move(reductions));
}

Task<> allgather_backward(ProcessSet set, ConstBuffer out_gradient, Buffer in_gradient) {
    try {
        const GatherCall own = gather_call(out_gradient, in_gradient);
        const std::vector<GatherCall> calls = co_await set.allgather_value(own, {.name = gather_name});
        const std::vector<std::size_t> counts = checked_counts(set, calls);
        co_await classification::reduce_scatter_ragged(set, out_gradient.slice(0, own.out_count),
                                                       in_gradient.slice(0, own.in_count), counts);
    } catch (...) {
        detail::rethrow_for(set);
    }
}

}  // namespace tutti::train
