// Usage: quantized BYTES REPEATS
//
// Times an allreduce of BYTES of bell-shaped float32 values, exactly and quantized, turn by turn. Prints the median
// milliseconds of each kind, and the median of how many times as fast as the exact one it is.
#include <tutti/tutti.hpp>

#include <algorithm>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "timing.hpp"

namespace {

struct Kind {
    const char* name;
    int bits;
    bool has_feedback = false;
    std::vector<double> seconds{};
    std::vector<double> speedups{};
};

}  // namespace

int main(int count, char** arguments) {
    if (count != 3) {
        std::fputs("usage: quantized BYTES REPEATS\n", stderr);
        return 2;
    }
    const tutti::Runtime runtime;
    const tutti::ProcessSet world = runtime.world();
    std::vector<float> input(std::stoul(arguments[1]) / sizeof(float));
    std::minstd_rand random(1 + world.rank());
    std::normal_distribution<float> normal;
    std::ranges::generate(input, [&] { return normal(random); });
    std::vector<float> data;
    std::vector<float> residual(input.size());

    std::vector<Kind> kinds{{"float", 32},
                            {"8 bits", 8},
                            {"8 bits, error feedback", 8, true},
                            {"4 bits", 4},
                            {"4 bits, error feedback", 4, true}};
    const auto start = [&](const Kind& kind) {
        if (kind.bits == 32) return world.allreduce(data);
        if (kind.has_feedback) return world.allreduce_quantized(data, residual, {.bits = kind.bits});
        return world.allreduce_quantized(data, {.bits = kind.bits});
    };
    for (int turn = 0; turn <= std::stoi(arguments[2]); ++turn) {
        for (Kind& kind : kinds) {
            data = input;
            const double took = benchmark::time_calls(world, 1, [&] { start(kind).get(); });
            if (turn == 0) continue;
            kind.seconds.push_back(took);
            kind.speedups.push_back(kinds.front().seconds.back() / took);
        }
    }
    if (world.rank() != 0) return 0;
    for (const Kind& kind : kinds) {
        std::printf("  %-28s %10.3f ms %6.2f x as fast\n", kind.name, 1e3 * benchmark::median(kind.seconds),
                    benchmark::median(kind.speedups));
    }
}
