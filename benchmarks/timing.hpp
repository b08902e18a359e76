#pragma once

#include <tutti/tutti.hpp>

#include <algorithm>
#include <chrono>
#include <vector>

namespace benchmark {

inline double median(std::vector<double> values) {
    std::ranges::sort(values);
    return values[values.size() / 2];
}

/// Seconds a call, over `calls` of them, from one barrier to the next.
template <class Call>
double time_calls(const tutti::ProcessSet& world, int calls, Call call) {
    world.barrier().get();
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < calls; ++done) call();
    world.barrier().get();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

/// How many times as long `call` takes as `yardstick`: the median over turns that time one right after the other.
template <class Call, class Yardstick>
double time_ratio(const tutti::ProcessSet& world, int calls, Call call, Yardstick yardstick) {
    std::vector<double> ratios(31);
    for (double& ratio : ratios) ratio = time_calls(world, calls, call) / time_calls(world, calls, yardstick);
    return median(ratios);
}

}  // namespace benchmark
