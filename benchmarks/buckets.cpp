// Usage: buckets COUNT BYTES REPEATS [LANES...]
//
// Starts COUNT allreduces of BYTES of float32 each, and waits for all. Prints the median milliseconds that takes with
// each number of lanes, which are timed turn by turn. 0 lanes, the default, means the job's.
#include <tutti/tutti.hpp>

#include <cstdio>
#include <string>
#include <vector>

#include "timing.hpp"

int main(int count, char** arguments) {
    const std::vector<std::string> words(arguments + 1, arguments + count);
    if (words.size() < 3) {
        std::fputs("usage: buckets COUNT BYTES REPEATS [LANES...]\n", stderr);
        return 2;
    }
    const tutti::Runtime runtime;
    std::vector<std::vector<float>> buckets(std::stoul(words[0]),
                                            std::vector<float>(std::stoul(words[1]) / sizeof(float)));
    std::vector<tutti::ProcessSet> sets;
    for (const std::string& lanes : std::span(words).subspan(3))
        sets.push_back(runtime.world().duplicate({.lanes = std::stoi(lanes)}));
    if (sets.empty()) sets.push_back(runtime.world());

    std::vector<std::vector<double>> seconds(sets.size());
    std::vector<tutti::Future<>> futures;
    for (int turn = 0; turn <= std::stoi(words[2]); ++turn) {
        for (std::size_t index = 0; index < sets.size(); ++index) {
            const double took = benchmark::time_calls(sets[index], 1, [&] {
                for (std::vector<float>& bucket : buckets) futures.push_back(sets[index].allreduce(bucket));
                for (tutti::Future<>& future : futures) future.get();
                futures.clear();
            });
            if (turn > 0) seconds[index].push_back(took);
        }
    }
    if (runtime.world().rank() != 0) return 0;
    for (const std::vector<double>& turns : seconds) std::printf("%.3f ", 1e3 * benchmark::median(turns));
    std::puts("");
}
