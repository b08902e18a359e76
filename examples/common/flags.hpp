#pragma once

#include <tutti/train/classifier.hpp>
#include <tutti/train/strategy.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace example {

enum class Device { cpu, cuda, opencl };

/// A trainer's command line. `--help` describes each flag.
struct Flags {
    std::string data = "/usr/share/datasets/fashion-mnist";
    std::vector<std::size_t> hidden{256, 128};
    std::int64_t epochs = 15;
    std::optional<std::int64_t> steps;
    std::size_t batch = 256;
    std::optional<float> learning_rate;
    std::uint64_t seed = 1;

    /// The whole model would fit one bucket of the library's size, which could not travel during the backward pass.
    tutti::train::Strategy strategy{.bucket_bytes = 65'536};
    std::vector<Device> devices{Device::cpu};                 ///< The hosts take them in turn.
    tutti::train::ClassifierOptions classifier{.scale = 16};  ///< Its loss alone.

    std::string save;
    std::string checkpoint;
    std::optional<std::int64_t> checkpoint_every;
    std::optional<std::int64_t> stop_after;

    bool elastic = false;
    std::int64_t commit_every = 20;
};

/// The command line of the GPT.
struct GptFlags {
    std::string text = "/usr/share/games/fortunes";
    std::int64_t layers = 3;
    std::int64_t heads = 3;
    std::int64_t context = 64;
    std::int64_t steps = 9000;
    std::size_t batch = 32;
    double learning_rate = 4e-3;
    std::uint64_t seed = 1;

    tutti::ElementType precision = tutti::ElementType::float32;
    tutti::train::Strategy strategy{.clip_norm = 1};

    std::string checkpoint;
    std::int64_t checkpoint_every = 500;
    bool background = false;
    bool elastic = false;
    bool encrypt = false;
};

struct Program {
    std::string_view purpose;
    bool has_all_flags = true;  ///< Otherwise it has those from `data` to `seed`.
};

/// How a program ends whose command line asks for help or is wrong.
struct EarlyExit {
    int status;
    std::string text;
};

inline constexpr int usage_status = 2;

/// Fills `flags`, and prints nothing. Conflicts within the strategy are left for `Trainer` to find.
std::optional<EarlyExit> parse_flags(const Program& program, int argc, char** argv, Flags& flags);
std::optional<EarlyExit> parse_flags(int argc, char** argv, GptFlags& flags);

}  // namespace example
