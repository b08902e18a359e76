#pragma once

#include <tutti/buffer.hpp>
#include <tutti/export.hpp>
#include <tutti/process_set.hpp>
#include <tutti/task.hpp>
#include <tutti/value.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace tutti::train {

/// The backward pass of `set.allgather(in, out)` and of `set.allgather_ragged`: sums the members' gradients with
/// respect to `out`, and writes to `in_gradient` the part of that sum where this member's `in` lay.
///
/// The buffers have the sizes of `out` and `in` and one floating type. They do not overlap, unless `in_gradient` is
/// that very part of `out_gradient`. They may be on the host or on a device, and their shapes are ignored. Buffers that
/// do not fit on any member are `Errc::invalid_argument` on all, and do not fail the set.
///
/// It is a collective of several steps: from its start to its end, call no other collective on the set.
TUTTI_API Task<> allgather_backward(ProcessSet set, ConstBuffer out_gradient, Buffer in_gradient);

/// A collective. Rank 0 gets all members' `result`s in rank order. The others get an empty vector, and are sent none.
template <Value T>
Task<std::vector<T>> gather_results(ProcessSet set, T result) {
    tutti::detail::ValueEncoder encoder;
    encoder(result);
    std::vector<std::size_t> splits(set.size());
    splits[0] = encoder.bytes.size();
    const std::string name = ("results of type " + tutti::detail::describe<T>()).substr(0, 1024);
    const auto arrived = co_await set.alltoall_ragged(encoder.bytes, splits, {.name = name});

    std::vector<T> results;
    if (set.rank() != 0) co_return results;
    std::span<const std::byte> rest(arrived.values);
    for (int rank = 0; rank < set.size(); ++rank) {
        results.push_back(
            tutti::detail::ValueDecoder::decode<T>(rest.first(arrived.counts[rank]), set.members()[rank]));
        rest = rest.subspan(arrived.counts[rank]);
    }
    co_return results;
}

}  // namespace tutti::train
