// How the state of a commit is divided among the present members.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "train/checkpoint/call.hpp"

namespace tutti::train::detail {

using tutti::detail::checkpoint::Distribution;
using tutti::detail::checkpoint::TensorTable;

/// Who took part in a commit, and with which tensors.
struct CommitLayout {
    std::vector<int> members;  ///< World ranks.
    TensorTable table;
    std::vector<int> backup_holders;  ///< Indices into `members`. See `choose_backup_holders`.
};

void tutti_serialize(auto& archive, CommitLayout& layout) {
    archive(layout.members, layout.table, layout.backup_holders);
}

/// Some bytes of a tensor, from one member's commit to another's, or its own, state. Both are ranks in the present set.
struct StateTransfer {
    std::size_t tensor;
    int from;
    int to;
    std::size_t from_offset;
    std::size_t to_offset;
    std::size_t bytes;
    std::optional<int> backup_of{};  ///< The member of the commit whose backup `from` reads, instead of its own copy.
};

/// Says which part of `past` none of the `present` world ranks holds. Empty if they have all of it. What a trainer
/// keeps for a single member is of no use to the others, and does not count.
std::string lost_part(const CommitLayout& past, std::span<const int> present);

/// The transfers that begin or end at `rank`, in an order that all members have in common. No part of `past` is lost.
/// A tensor for which none ends at `rank` stays as it is there. Throws `Errc::mismatch` on all members if their tensors
/// do not fit it.
std::vector<StateTransfer> plan_transfers(const CommitLayout& past, const CommitLayout& present, int rank);

}  // namespace tutti::train::detail
