// The options of operations, written as designated initializers: `{.op = Op::max, .name = "loss"}`.
//
// `name` labels an operation in messages. It is copied in the call, may have up to 1,024 bytes, and must be the same on
// all members. `timeout` counts from the call; zero means the job's `Config::timeout`, and `forever` means none.
#pragma once

#include <tutti/detail/standard.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace tutti {

enum class Op : std::uint8_t { sum, average, product, min, max, bit_and, bit_or, bit_xor, adasum };

/// "sum", "bit_and" and so on.
constexpr std::string_view name_of(Op op) noexcept {
    constexpr std::array names{"sum", "average", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "adasum"};
    return op <= Op::adasum ? names[static_cast<std::size_t>(op)] : "unknown";
}

/// As a `timeout`, gives an operation no deadline and no stall warning. A lost peer still ends it.
inline constexpr std::chrono::milliseconds forever = std::chrono::milliseconds::max();

struct Options {
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

struct RootOptions {
    int root = 0;  ///< A rank in the set.
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

/// The result is `postscale` times the `op` of each member's input times `prescale`.
struct ReductionOptions {
    Op op = Op::sum;
    double prescale = 1;
    double postscale = 1;
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

struct RootReductionOptions {
    int root = 0;  ///< A rank in the set.
    Op op = Op::sum;
    double prescale = 1;
    double postscale = 1;
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

struct QuantizationOptions {
    int bits = 8;     ///< For each element that crosses hosts: 8 or 4.
    Op op = Op::sum;  ///< Or `Op::average`.
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

struct MessageOptions {
    int tag = 0;  ///< Any value. Messages match in order for each peer and tag.
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

struct AdmitOptions {
    int at_least = 0;  ///< How many newcomers to wait for.
    std::string_view name{};
    std::chrono::milliseconds timeout{};
};

/// The options of a new set, on which its members must agree. An option that is not given is inherited from the parent
/// set, and in the end from the job's `Config`.
struct SetOptions {
    int lanes = 0;  ///< How many of its collectives run side by side, up to 16. Zero counts as not given.

    std::optional<bool> hierarchical{};
    std::optional<bool> reproducible{};

    /// Lets an allreduce that sums a half type without scales round each host's sum, so that 16 bits cross the network
    /// in place of a `float`. Such a sum is always hierarchical. The option has no effect in reproducible mode.
    std::optional<bool> rounds_on_each_host{};

    /// Runs its collectives on device buffers on streams of a high priority. They then need no common order with those
    /// of the sets that have the normal one.
    std::optional<bool> high_priority{};
};

// GCC 12 destroys a temporary aggregate twice when it is inside an awaited expression.
static_assert(std::is_trivially_copyable_v<Options> && std::is_trivially_copyable_v<RootOptions> &&
              std::is_trivially_copyable_v<ReductionOptions> && std::is_trivially_copyable_v<RootReductionOptions> &&
              std::is_trivially_copyable_v<QuantizationOptions> && std::is_trivially_copyable_v<MessageOptions> &&
              std::is_trivially_copyable_v<AdmitOptions>);

}  // namespace tutti
