// Measures and checks one collective over a range of sizes.
#pragma once

#include <tutti/task.hpp>

#include <array>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "cli/bench/collectives.hpp"
#include "cli/bench/gpu_runner.hpp"

namespace tutti::detail {

struct Sweep {
    BenchCollective collective = bench_collectives().front();
    std::vector<std::size_t> sizes{};  ///< In bytes, ascending. Each is rounded down to whole elements or blocks.
    std::vector<ElementType> types{ElementType::float32};
    std::vector<Op> ops{Op::sum};
    int root = 0;
    int warm_ups = 5;
    int iterations = 20;
    bool on_gpu = false;
};

/// On a GPU, tutti and the bare library each make the warm-up calls and the timed calls this often, by turns.
inline constexpr int turns_on_gpu = 4;

struct Score {
    double microseconds = 0;  ///< Of one call: the mean over iterations and ranks.
    std::uint64_t wrong = 0;  ///< Elements, on all ranks together.
};

struct Measurement {
    Score own{};
    std::optional<Score> bare{};  ///< On a GPU, if the library can do the call.
};

struct Row {
    std::size_t size = 0;   ///< In bytes, of the larger buffer.
    std::size_t count = 0;  ///< Of one block, if there are blocks.
    ElementType type = ElementType::float32;
    Op op = Op::sum;
    Pace pace = Pace::awaited;
    std::optional<Measurement> out_of_place{};
    std::optional<Measurement> in_place{};
};

/// Page-aligned, so that a result does not depend on where the allocator puts a buffer.
struct alignas(4096) Page {
    std::array<std::byte, 4096> bytes;
};

inline std::size_t pages_for(std::size_t size) { return size / sizeof(Page) + 1; }

/// How many times a row's count the larger buffer holds.
std::size_t blocks_in(const BenchCollective& collective, const ProcessSet& set);

/// It is in place if `input` is `output`.
Trial make_trial(const Sweep& sweep, const ProcessSet& set, const Row& row, std::byte* input, std::byte* output);

/// Null unless the sweep is on a GPU.
std::unique_ptr<GpuRunner> make_gpu_runner(const ProcessSet& set, const Sweep& sweep);

/// Calls `report` on every rank with each row, as it is measured.
Task<> run_sweep(ProcessSet set, const Sweep& sweep, GpuRunner* runner, const std::function<void(const Row&)>& report);

enum class ReportStyle { table, csv };

/// Runs `sweep` and has rank 0 print it to `stream`. Its value is the exit status: 1 if any element was wrong.
Task<int> report_sweep(ProcessSet set, const Sweep& sweep, ReportStyle style, std::FILE* stream);

}  // namespace tutti::detail
