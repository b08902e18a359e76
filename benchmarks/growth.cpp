// Usage: growth [CASE...]
//
// Runs each case at two sizes, turn by turn, and fails if ten times the size costs far more than ten times as much.
// Each run is a job of two ranks in a new process, so its CPU time and its memory include the coordinator's.
#include <tutti/tutti.hpp>

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include "growth_cases.hpp"
#include "memory.hpp"

namespace {

using benchmark::GrowthCase;

constexpr int turns = 3;
constexpr unsigned seconds_for_a_run = 60;

// Quadratic growth gives up to 100. Linear work gives more than 10 too, once it no longer fits into the caches.
constexpr double most_time_ratio = 30;
constexpr double most_memory_ratio = 20;
constexpr double least_mebibytes = 1;  // less is lost among the pages that any job touches

struct Cost {
    double seconds = INFINITY;
    double mebibytes = INFINITY;
};

/// The CPU time and the peak of resident memory so far, with those of the programs that this process has run.
Cost used_so_far() {
    rusage children{};
    ::getrusage(RUSAGE_CHILDREN, &children);
    const auto seconds = [](timeval time) {
        return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    };
    return {
        static_cast<double>(std::clock()) / CLOCKS_PER_SEC + seconds(children.ru_utime) + seconds(children.ru_stime),
        std::max(benchmark::mebibytes_of("VmHWM:"), static_cast<double>(children.ru_maxrss) / 1024)};
}

/// From when both ranks have joined until both have left. An error ends the process.
Cost run_job(const GrowthCase& measured, int count, const std::filesystem::path& folder) {
    const std::string name = folder.filename();
    std::barrier<> both(2);
    Cost before;
    const auto run_rank = [&](int rank) {
        tutti::Runtime runtime({.rank = rank, .size = 2, .coordinator = "@" + name, .key = "the key of " + name});
        runtime.world().barrier().get();
        if (rank == 0) before = used_so_far();
        both.arrive_and_wait();
        measured.run({runtime, runtime.world(), count, folder, both});
        runtime.leave();
    };
    std::thread second(run_rank, 1);
    run_rank(0);
    second.join();
    const Cost after = used_so_far();
    return {after.seconds - before.seconds, std::max(after.mebibytes - before.mebibytes, least_mebibytes)};
}

/// The cost is infinite if the run fails or takes too long.
Cost run_in_child(const GrowthCase& measured, int count) {
    void* const shared = ::mmap(nullptr, sizeof(Cost), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    std::string folder = std::filesystem::temp_directory_path() / "tutti-growth-XXXXXX";
    if (shared == MAP_FAILED || ::mkdtemp(folder.data()) == nullptr)
        throw std::system_error(errno, std::system_category(), "cannot prepare a run");
    Cost& reported = *new (shared) Cost;
    std::fflush(stdout);
    const pid_t child = ::fork();
    if (child == 0) {
        ::alarm(seconds_for_a_run);
        reported = run_job(measured, count, folder);
        ::_exit(0);
    }
    if (child > 0) ::waitpid(child, nullptr, 0);
    const Cost cost = reported;
    ::munmap(shared, sizeof(Cost));
    std::filesystem::remove_all(folder);
    return cost;
}

/// Prints a row. Each cost is the least of its turns, since other programs can only add to it.
bool grows_linearly(const GrowthCase& measured) {
    std::array<Cost, 2> least;
    for (int run = 0; run < 2 * turns; ++run) {
        const Cost cost = run_in_child(measured, measured.count * (run % 2 == 0 ? 1 : 10));
        if (std::isinf(cost.seconds)) {
            std::printf("%-20s FAILED, or ran for more than %u s\n", measured.name.data(), seconds_for_a_run);
            return false;
        }
        Cost& best = least.at(run % 2);
        best = {std::min(best.seconds, cost.seconds), std::min(best.mebibytes, cost.mebibytes)};
    }
    const auto& [small, large] = least;
    const double time_ratio = large.seconds / small.seconds;
    const double memory_ratio = large.mebibytes / small.mebibytes;
    const bool is_linear = time_ratio <= most_time_ratio && memory_ratio <= most_memory_ratio;
    std::printf("%-20s %7d %9.1f %9.1f %6.1f %9.1f %9.1f %6.1f%s\n", measured.name.data(), measured.count,
                1e3 * small.seconds, 1e3 * large.seconds, time_ratio, small.mebibytes, large.mebibytes, memory_ratio,
                is_linear ? "" : "  TOO MUCH");
    return is_linear;
}

}  // namespace

int main(int argc, char** argv) try {
    const std::span<const GrowthCase> all = benchmark::growth_cases();
    std::vector<GrowthCase> chosen;
    for (const std::string_view name : std::span(argv, argc).subspan(1)) {
        const auto found = std::ranges::find(all, name, &GrowthCase::name);
        if (found == all.end()) {
            std::fprintf(stderr, "growth: there is no case \"%s\"; the cases are:\n", name.data());
            for (const GrowthCase& known : all) std::fprintf(stderr, "  %s\n", known.name.data());
            return 2;
        }
        chosen.push_back(*found);
    }
    if (chosen.empty()) chosen.assign(all.begin(), all.end());

    ::setenv("TUTTI_LOG_LEVEL", "error", 0);  // NOLINT(concurrency-mt-unsafe): there is no other thread
    std::printf("%-20s %7s %9s %9s %6s %9s %9s %6s\n", "case", "N", "CPU ms", "at 10 N", "ratio", "MiB", "at 10 N",
                "ratio");
    return std::ranges::count_if(chosen, grows_linearly) == std::ssize(chosen) ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "growth: %s\n", error.what());
    return 1;
}
