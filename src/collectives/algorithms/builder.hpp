#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// Which operand of a reduction is on the left. Ranks that compute the same value must agree, to get the same bits.
enum class Order : std::uint8_t { from_first, other_first };

/// Collects one rank's steps, and works out their ordinals and the extents of the scratch buffers. Peers are ranks in
/// the set. A step without chunks, a round without steps and a scratch buffer that no step uses are left out.
class ScheduleBuilder {
public:
    explicit ScheduleBuilder(int chunk_count) noexcept { schedule_.chunk_count = chunk_count; }

    Chunks all_chunks() const noexcept { return {0, schedule_.chunk_count}; }

    Place new_scratch(Form form);

    void send(int peer, Chunks chunks, Place from);
    void receive(int peer, Chunks chunks, Place to);
    void copy(Chunks chunks, Place from, Place to);

    /// `sent` is the form of the place that `peer` sends from.
    void receive_reduce(int peer, Chunks chunks, Place from, Form sent, Place to, Order order = Order::from_first);
    void convert(Chunks chunks, Place from, Place to);

    void end_round() noexcept { ++round_; }

    /// Calls `add(item)` for each item, and merges what they add round by round. They must use different chunks, and be
    /// the same piece with this rank at the same index, so that they wait for nothing that one alone would not.
    template <class Items, class Add>
    void side_by_side(const Items& items, Add add) {
        const std::size_t first = round_;
        std::size_t last = round_;
        for (const auto& item : items) {
            round_ = first;
            add(item);
            last = std::max(last, round_);
        }
        round_ = last;
    }

    static constexpr int no_chunk = -1;

    /// Calls `add({0, mapping.size()})`, during which chunk c stands for chunk `mapping[c]`, or for `no_chunk`.
    template <class Add>
    void renumbered(std::span<const int> mapping, Add add) {
        mapping_ = mapping;
        add(Chunks{0, static_cast<int>(mapping.size())});
        mapping_ = {};
    }

    /// Ends the last round.
    Schedule finish() &&;

private:
    void add(Step step);
    void append(const Step& step);
    void number_transfers();
    void drop_unused_scratch();

    Schedule schedule_;
    std::map<std::size_t, std::vector<Step>> rounds_;
    std::size_t round_ = 0;
    std::span<const int> mapping_;
};

}  // namespace tutti::detail
