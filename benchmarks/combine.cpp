// What the program's own combine costs beside a built-in op: `tutti run -n 2 build/benchmarks/combine`.
#include <tutti/tutti.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

namespace {

struct Located {
    double value;
    long index;
};

/// The least time of some calls, each as the slowest rank saw it, in milliseconds.
template <class Call>
double best_time(const tutti::ProcessSet& world, Call call) {
    std::vector<double> times(15);
    for (double& time : times) {
        world.barrier().get();
        const auto start = std::chrono::steady_clock::now();
        call().get();
        time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    world.allreduce(times, {.op = tutti::Op::max}).get();
    return std::ranges::min(times);
}

void compare(const tutti::ProcessSet& world, std::size_t bytes, bool in_place) {
    std::vector<float> in(bytes / sizeof(float));
    std::vector<float> other(in_place ? 0 : in.size());
    std::vector<float>& out = in_place ? in : other;
    const double built_in = best_time(world, [&] { return world.allreduce(in, out); });
    const double own = best_time(world, [&] { return world.allreduce(in, out, std::plus<>()); });

    std::vector<Located> candidates(bytes / sizeof(Located));
    std::vector<Located> winners(in_place ? 0 : candidates.size());
    const auto least = [](const Located& left, const Located& right) {
        return right.value < left.value ? right : left;
    };
    const double located =
        best_time(world, [&] { return world.allreduce(candidates, in_place ? candidates : winners, least); });
    if (world.rank() == 0) {
        std::printf("%10zu %9s %12.3f %12.3f %6.2f %18.3f\n", bytes >> 10, in_place ? "yes" : "no", built_in, own,
                    own / built_in, located);
    }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): an error may end the program
    tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    if (world.rank() == 0) {
        std::printf("Allreduce on %d ranks, in ms.\n%10s %9s %12s %12s %6s %18s\n", world.size(), "KiB", "in place",
                    "Op::sum", "std::plus", "ratio", "min with location");
    }
    for (const std::size_t bytes : {256 << 10, 4 << 20, 64 << 20}) {
        for (const bool in_place : {true, false}) compare(world, bytes, in_place);
    }
    runtime.leave();
}
