// The collectives that can be measured, one table row each.
#pragma once

#include <tutti/process_set.hpp>

#include <span>
#include <string_view>
#include <vector>

#include "cli/bench/check_data.hpp"

namespace tutti::detail {

/// The arguments of one call. In place, the smaller of `in` and `out` is this rank's part of the other.
struct Trial {
    ProcessSet set;
    Buffer in;
    Buffer out;
    Op op = Op::sum;
    int root = 0;
};

/// The values in each of a buffer's equal parts. There are none if the call ignores the buffer on this rank.
using Parts = std::vector<Values>;

struct Collective {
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

    /// What `in` holds before a checked call, and what `out` must hold after it.
    Parts (*input)(const Trial& trial, const CheckData& data) = nullptr;
    Parts (*output)(const Trial& trial, const CheckData& data) = nullptr;
};

/// The first is the default.
std::span<const Collective> bench_collectives();

}  // namespace tutti::detail
