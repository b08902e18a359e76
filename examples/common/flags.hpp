#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace example {

/// A trainer's command line. `--help` describes each flag.
struct Flags {
    std::string data = "/usr/share/datasets/fashion-mnist";
    std::vector<std::size_t> hidden{256, 128};
    std::int64_t epochs = 15;
    std::optional<std::int64_t> steps;
    std::size_t batch = 256;
    std::optional<float> learning_rate;
    std::uint64_t seed = 1;
    std::string save;
};

/// Fills `flags`. Returns an exit status if the program should end instead: the command line asks for help or is wrong.
/// It prints the help or the mistake unless it is `quiet`.
std::optional<int> parse_flags(int argc, char** argv, Flags& flags, bool quiet);

}  // namespace example
