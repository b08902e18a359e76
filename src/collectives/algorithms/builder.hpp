#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// Which operand of a fold is on the left. Ranks that compute the same value must agree, to get the same bits.
enum class Order : std::uint8_t { from_first, other_first };

/// Collects one rank's steps, and works out their ordinals and the planes' extents. Peers are ranks in the set.
/// A step without chunks, a round without steps and a plane that no step uses are left out.
class ScheduleBuilder {
public:
    explicit ScheduleBuilder(int chunk_count) noexcept { schedule_.chunk_count = chunk_count; }

    Chunks all_chunks() const noexcept { return {0, schedule_.chunk_count}; }

    Place new_plane(Form form);

    void send(int peer, Chunks chunks, Place from);
    void receive(int peer, Chunks chunks, Place to);
    void copy(Chunks chunks, Place from, Place to);

    /// `sent` is the form of the place that `peer` sends from.
    void receive_reduce(int peer, Chunks chunks, Place from, Form sent, Place to, Order order = Order::from_first);
    void reduce(Chunks chunks, Place from, Place other, Place to, Order order = Order::from_first);
    void convert(Chunks chunks, Place from, Place to);

    void end_round();

    /// Ends the last round.
    Schedule finish() &&;

private:
    void add(Step step);
    void cover(Place place, Chunks chunks) noexcept;
    void drop_unused_planes();

    Schedule schedule_;
    std::unordered_map<int, std::uint32_t> chunks_sent_;  ///< By peer.
    std::unordered_map<int, std::uint32_t> chunks_received_;
};

}  // namespace tutti::detail
