// Who takes part in a piece of a schedule, and which chunks are whose.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// `index` on a circle of `size` places.
constexpr int wrap(int index, int size) noexcept { return (index % size + size) % size; }

/// Some members of a set, in an order that they all agree on, as one of them sees it.
class Group {
public:
    /// `ranks` are ranks in the set, and `ranks[index]` is this rank.
    Group(std::vector<int> ranks, int index, bool in_rank_order = false) noexcept
        : ranks_(std::move(ranks)), index_(index), in_rank_order_(in_rank_order) {}

    /// All members of a set of `size`, as `rank` sees them.
    static Group whole_set(int size, int rank, bool in_rank_order = false) {
        std::vector<int> ranks(size);
        std::iota(ranks.begin(), ranks.end(), 0);
        return {std::move(ranks), rank, in_rank_order};
    }

    int size() const noexcept { return static_cast<int>(ranks_.size()); }
    int index() const noexcept { return index_; }

    /// The set rank of the member at `index`, which wraps round.
    int operator[](int index) const noexcept { return ranks_[wrap(index, size())]; }

    /// The same circle of members, with the one at `index` first.
    Group starting_at(int index) const {
        std::vector<int> ranks(ranks_.size());
        std::ranges::rotate_copy(ranks_, ranks_.begin() + index, ranks.begin());
        return {std::move(ranks), wrap(index_ - index, size()), in_rank_order_};
    }

    /// `count` adjacent members. This rank must be one of them.
    Group slice(int first, int count) const {
        return {std::vector(ranks_.begin() + first, ranks_.begin() + first + count), index_ - first, in_rank_order_};
    }

    /// Whether a reduction must have lower set ranks to the left of higher ones, whatever the order of the group.
    bool reduces_in_rank_order() const noexcept { return in_rank_order_; }

    /// The index of the member with that set rank.
    int index_of(int rank) const noexcept { return static_cast<int>(std::ranges::find(ranks_, rank) - ranks_.begin()); }

    /// The same members, in the order of `ranks`.
    Group reordered(std::vector<int> ranks) const {
        Group other(std::move(ranks), 0, in_rank_order_);
        other.index_ = other.index_of(ranks_[index_]);
        return other;
    }

    Group ascending() const {
        std::vector<int> ranks = ranks_;
        std::ranges::sort(ranks);
        return reordered(std::move(ranks));
    }

private:
    std::vector<int> ranks_;
    int index_;
    bool in_rank_order_;
};

/// A run of chunks, cut into adjacent parts. Where it does not divide, the first parts get one more; some may be empty.
class Partition {
public:
    constexpr Partition(Chunks chunks, int part_count) noexcept : chunks_(chunks), part_count_(part_count) {}

    /// The part at `index`, which wraps round.
    constexpr Chunks operator[](int index) const noexcept { return parts(wrap(index, part_count_), 1); }

    constexpr Chunks parts(int first, int count) const noexcept {
        return {start(first), start(first + count) - start(first)};
    }

    /// The part that has `chunk`.
    constexpr int index_of(int chunk) const noexcept {
        const int each = chunks_.count / part_count_;
        const int longer = chunks_.count % part_count_;
        const int offset = chunk - chunks_.first;
        return offset < longer * (each + 1) ? offset / (each + 1) : (offset - longer) / each;
    }

    /// `count` parts from the one at `index` on, which wrap round: those up to the last part, and the rest, if any.
    constexpr std::array<Chunks, 2> arc(int index, int count) const noexcept {
        const int first = wrap(index, part_count_);
        const int before_end = std::min(count, part_count_ - first);
        return {parts(first, before_end), parts(0, count - before_end)};
    }

private:
    constexpr int start(int part) const noexcept {
        return chunks_.first + part * (chunks_.count / part_count_) + std::min(part, chunks_.count % part_count_);
    }

    Chunks chunks_;
    int part_count_;
};

}  // namespace tutti::detail
