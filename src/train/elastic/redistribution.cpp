#include "train/elastic/redistribution.hpp"

#include <algorithm>
#include <map>

#include "base/ranks.hpp"
#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

using tutti::detail::checkpoint::byte_count;
using tutti::detail::checkpoint::Description;
using tutti::detail::checkpoint::Extents;
using tutti::detail::checkpoint::type_and_shape_text;

/// The members of a commit that have the same values, as indices into its layout.
using Copy = std::vector<int>;

/// In the order of their first members.
std::vector<Copy> copies_of(const TensorTable& table, std::size_t tensor, Distribution distribution) {
    std::map<int, Copy> by_first;
    for (int member = 0; member < std::ssize(table); ++member) {
        const Description& held = table[member][tensor];
        if (held.distribution == distribution)
            by_first[distribution == Distribution::shared ? held.sharers.first : member].push_back(member);
    }
    std::vector<Copy> copies;
    for (auto& [first, copy] : by_first) copies.push_back(std::move(copy));
    return copies;
}

bool is_trainers_own(const Description& tensor) {
    return tensor.distribution == Distribution::own &&
           tensor.name.starts_with(tutti::detail::checkpoint::trainer_prefix);
}

bool is_error_feedback(const Description& tensor) {
    return tensor.name.starts_with(tutti::detail::checkpoint::feedback_prefix);
}

/// Of the whole tensor, if it is a shard.
std::string whole_tensor_text(const Description& tensor) {
    if (tensor.distribution != Distribution::shard) return type_and_shape_text(tensor.type, tensor.shape);
    Extents whole = tensor.shape;
    whole[0] = tensor.total_rows;
    return "a shard of " + type_and_shape_text(tensor.type, whole);
}

[[noreturn]] void throw_unlike_commit(const std::string& difference) {
    throw Error(Errc::mismatch, "cannot restore the last commit: " + difference);
}

void expect_as_committed(const Description& wanted, const Description& held) {
    if (whole_tensor_text(wanted) == whole_tensor_text(held)) return;
    throw_unlike_commit(fmt::format("{} is {}, but was committed as {}", quote(wanted.name), whole_tensor_text(wanted),
                                    whole_tensor_text(held)));
}

void expect_names(const TensorTable& having, const TensorTable& lacking, std::string_view complaint) {
    for (const Description& tensor : having[0]) {
        if (!std::ranges::binary_search(lacking[0], tensor.name, {}, &Description::name))
            throw_unlike_commit(fmt::format("{} {}", quote(tensor.name), complaint));
    }
}

class TransferPlanner {
public:
    TransferPlanner(const CommitLayout& past, const CommitLayout& present, int rank)
        : past_(past), present_(present), rank_(rank) {
        for (const int member : past.members) {
            const auto found = std::ranges::find(present.members, member);
            const bool is_present = found != present.members.end();
            ranks_.push_back(is_present ? static_cast<int>(found - present.members.begin()) : -1);
        }
    }

    /// The rows are divided again. A backup serves the member that keeps it, and all others if its owner is lost.
    void plan_rows(std::size_t tensor) {
        for (int to = 0; to < std::ssize(present_.members); ++to) {
            const Description& wanted = present_.table[to][tensor];
            expect_as_committed(wanted, past_.table[0][tensor]);
            const std::size_t row = byte_count(wanted.type, Extents(wanted.shape.begin() + 1, wanted.shape.end()));
            for (std::size_t member = 0; member < ranks_.size(); ++member) {
                const Description& held = past_.table[member][tensor];
                const std::size_t begin = std::max(held.first_row, wanted.first_row);
                const std::size_t end = std::min(held.first_row + held.shape[0], wanted.first_row + wanted.shape[0]);
                if (begin >= end) continue;
                StateTransfer transfer{tensor,
                                       ranks_[member],
                                       to,
                                       (begin - held.first_row) * row,
                                       (begin - wanted.first_row) * row,
                                       (end - begin) * row};
                const int holder = ranks_[past_.backup_holders[member]];
                if (transfer.from != to && (transfer.from < 0 || holder == to)) {
                    transfer.from = holder;
                    transfer.backup_of = static_cast<int>(member);
                }
                add(transfer);
            }
        }
    }

    /// Copies are matched as a checkpoint matches them, except that a member keeps what was its own.
    void plan_copies(std::size_t tensor, Distribution distribution) {
        const std::vector<Copy> receivers = copies_of(present_.table, tensor, distribution);
        if (receivers.empty()) return;
        std::vector<Copy> copies = copies_of(past_.table, tensor, distribution);
        if (copies.empty()) copies = copies_of(past_.table, tensor, Distribution::shared);
        if (copies.empty()) {
            throw_unlike_commit(quote(past_.table[0][tensor].name) +
                                " was committed in shards or as each member's own, but is not added so");
        }
        for (std::size_t position = 0; position < receivers.size(); ++position) {
            for (const int to : receivers[position]) {
                const auto self = static_cast<int>(std::ranges::find(ranks_, to) - ranks_.begin());
                const bool keeps_own = distribution == Distribution::own && self < std::ssize(ranks_) &&
                                       past_.table[self][tensor].distribution == Distribution::own;
                const Copy copy = keeps_own ? Copy{self} : copies[position % copies.size()];
                if (keeps_own || !is_error_feedback(past_.table[copy.front()][tensor])) plan_copy(tensor, copy, to);
            }
        }
    }

    std::vector<StateTransfer> take_transfers() noexcept { return std::move(transfers_); }

private:
    void plan_copy(std::size_t tensor, const Copy& copy, int to) {
        const Description& wanted = present_.table[to][tensor];
        const Description& held = past_.table[copy.front()][tensor];
        if (wanted.type != held.type || wanted.shape != held.shape) expect_as_committed(wanted, held);
        std::vector<int> holders;
        for (const int member : copy) {
            if (ranks_[member] >= 0) holders.push_back(ranks_[member]);
        }
        if (holders.empty()) return;  // then the copy has no elements
        const int from = tutti::detail::has_rank(holders, to) ? to : holders[to % holders.size()];
        add({tensor, from, to, 0, 0, byte_count(wanted.type, wanted.shape)});
    }

    void add(const StateTransfer& transfer) {
        if (transfer.bytes > 0 && (transfer.from == rank_ || transfer.to == rank_)) transfers_.push_back(transfer);
    }

    const CommitLayout& past_;
    const CommitLayout& present_;
    int rank_;
    std::vector<int> ranks_;  // of the past's members in the present set, or -1
    std::vector<StateTransfer> transfers_;
};

}  // namespace

std::string lost_part(const CommitLayout& past, std::span<const int> present) {
    for (std::size_t tensor = 0; tensor < past.table[0].size(); ++tensor) {
        for (const Distribution distribution : {Distribution::shared, Distribution::own, Distribution::shard}) {
            for (Copy& copy : copies_of(past.table, tensor, distribution)) {
                const Description& held = past.table[copy.front()][tensor];
                if (is_trainers_own(held)) continue;  // all but error feedback is lost with a tensor of the program's
                const int holder = past.backup_holders[copy.front()];
                if (distribution == Distribution::shard && holder != copy.front()) copy.push_back(holder);
                for (int& member : copy) member = past.members[member];
                const auto is_present = [&](int member) { return tutti::detail::has_rank(present, member); };
                if (byte_count(held.type, held.shape) == 0 || std::ranges::any_of(copy, is_present)) continue;
                return fmt::format("{} of {} was held only by {}",
                                   distribution == Distribution::shard ? "a shard" : "a copy", quote(held.name),
                                   tutti::detail::ranks_text(tutti::detail::ascending(copy)));
            }
        }
    }
    return {};
}

std::vector<StateTransfer> plan_transfers(const CommitLayout& past, const CommitLayout& present, int rank) {
    expect_names(present.table, past.table, "was not committed");
    expect_names(past.table, present.table, "was committed, but is not added");
    TransferPlanner planner(past, present, rank);
    for (std::size_t tensor = 0; tensor < present.table[0].size(); ++tensor) {
        if (present.table[0][tensor].distribution == Distribution::shard) {
            planner.plan_rows(tensor);
        } else {
            planner.plan_copies(tensor, Distribution::shared);
            planner.plan_copies(tensor, Distribution::own);
        }
    }
    return planner.take_transfers();
}

}  // namespace tutti::train::detail
