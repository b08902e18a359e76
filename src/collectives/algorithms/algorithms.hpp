// The table of algorithms, which drives both selection and the verifier's tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "collectives/algorithms/schedule.hpp"

namespace tutti::detail {

/// What a schedule achieves. A broadcast's data is in `output` on every rank, the root too.
enum class Collective : std::uint8_t { barrier, broadcast, allreduce };

/// What all members of a set know about it alike.
struct Topology {
    int size = 1;
    bool one_host = true;
    bool crowded = false;  ///< Some member shares its cores with more ranks than there are cores.
};

/// All that an algorithm's schedule depends on.
struct Role {
    const Topology& topology;
    int rank = 0;
    int root = 0;
};

struct Algorithm {
    Collective collective;
    std::string_view name;
    Schedule (*build)(const Role&);  ///< Works for any number of ranks, with an input that is not the output.
};

std::span<const Algorithm> algorithms() noexcept;

/// Null if `collective` has no algorithm of that name.
const Algorithm* find_algorithm(Collective collective, std::string_view name) noexcept;

/// The fastest algorithm for `bytes` of data. It is on every call's path: no look-up by name.
const Algorithm& select_algorithm(Collective collective, const Topology& topology, std::size_t bytes) noexcept;

/// The algorithm's schedule. With `in_place`, it is also right when chunk c of the input is chunk c of the output.
Schedule build_schedule(const Algorithm& algorithm, const Role& role, bool in_place);

}  // namespace tutti::detail
