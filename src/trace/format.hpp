// What those who write a trace and those who read it agree on. docs/diagnosis.md describes the file.
#pragma once

#include <cstdint>
#include <string_view>

namespace tutti::detail {

inline constexpr int trace_format = 1;

/// The names of events that speak of the trace itself.
namespace trace_notice {
inline constexpr std::string_view first = "tutti_trace";
inline constexpr std::string_view alive = "tutti_alive";
inline constexpr std::string_view dropped = "slices were dropped";
inline constexpr std::string_view full = "the file is full";
}  // namespace trace_notice

namespace trace_category {
inline constexpr std::string_view operation = "operation";
inline constexpr std::string_view phase = "phase";
inline constexpr std::string_view span = "span";
inline constexpr std::string_view wait = "wait";
}  // namespace trace_category

/// A process of the trace: a rank, during one of the `Runtime`s that it has one after another.
struct TracedRank {
    static constexpr std::int64_t ranks_per_run = 1 << 20;

    static TracedRank of(std::int64_t pid) noexcept {
        return {static_cast<int>((pid - 1) % ranks_per_run), static_cast<int>((pid - 1) / ranks_per_run)};
    }

    std::int64_t pid() const noexcept { return 1 + rank + run * ranks_per_run; }

    int rank = 0;
    int run = 0;
};

}  // namespace tutti::detail
