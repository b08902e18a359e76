// The collectives that can be measured, one table row each.
#pragma once

#include <tutti/process_set.hpp>

#include <span>
#include <string_view>

#include "cli/bench/check_data.hpp"

namespace tutti::detail {

/// The arguments of one call. In place, `in` and `out` are the same.
struct Trial {
    ProcessSet set;
    Buffer in;
    Buffer out;
    Op op = Op::sum;
    int root = 0;
};

struct Collective {
    std::string_view name;
    bool moves_data = true;
    bool reduces = false;
    bool has_root = false;
    bool has_out_of_place = false;

    /// Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
    double (*bus_factor)(double ranks) = [](double /*ranks*/) { return 1.0; };

    Future<> (*start)(const Trial& trial) = nullptr;

    /// Fills the buffers for a checked call, and returns what `out` must hold after it.
    Values (*prepare)(const Trial& trial, const CheckData& data) = nullptr;
};

/// The first is the default.
std::span<const Collective> bench_collectives();

}  // namespace tutti::detail
