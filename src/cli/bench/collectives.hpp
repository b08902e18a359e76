// The collectives that can be measured, one table row each.
#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <span>
#include <string_view>
#include <vector>

#include "cli/bench/bare_launches.hpp"
#include "cli/bench/check_data.hpp"

namespace tutti::detail {

/// The arguments of one call. In place, the smaller of `in` and `out` is this rank's part of the other.
struct Trial {
    ProcessSet set;
    Buffer in;
    Buffer out;
    Op op = Op::sum;
    int root = 0;

    bool is_root() const { return set.rank() == root; }
    int next_rank() const { return (set.rank() + 1) % set.size(); }
    int previous_rank() const { return (set.rank() + set.size() - 1) % set.size(); }
};

inline std::byte* start_of(Buffer buffer) { return static_cast<std::byte*>(buffer.data()); }
inline std::size_t bytes_of(Buffer buffer) { return buffer.count() * buffer.element_size(); }

/// Part `index`, where each has `count` elements.
inline Buffer part_of(Buffer buffer, std::size_t index, std::size_t count) {
    return {start_of(buffer) + index * count * buffer.element_size(), count, buffer.type()};
}

/// The values in each of a buffer's equal parts. There are none if the call ignores the buffer on this rank.
using Parts = std::vector<Values>;

struct BenchCollective {
    std::string_view name;
    bool moves_data = true;
    bool reduces = false;
    bool has_root = false;
    bool has_out_of_place = true;
    bool has_in_place = true;
    bool input_has_blocks = false;  ///< One block for each rank, each of the row's count.
    bool output_has_blocks = false;

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    double (*bus_factor)(double ranks) = [](double /*ranks*/) { return 1.0; };

    Future<> (*start)(const Trial& trial) = nullptr;

    /// For a call that is two operations side by side.
    Future<> (*start_second)(const Trial& trial) = nullptr;

    Launches (*bare)(const Trial& trial) = [](const Trial& /*trial*/) { return Launches{}; };

    /// What `in` holds before a checked call, and what `out` must hold after it.
    Parts (*input)(const Trial& trial, const CheckData& data) = nullptr;
    Parts (*output)(const Trial& trial, const CheckData& data) = nullptr;
};

/// The first is the default.
std::span<const BenchCollective> bench_collectives();

/// Awaits each before it starts the next.
Task<> make_calls(const BenchCollective& collective, const Trial& trial, int calls);

}  // namespace tutti::detail
