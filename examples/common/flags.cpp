#include "flags.hpp"

#include <CLI/CLI.hpp>

#include <cmath>
#include <filesystem>

namespace example {

std::optional<int> parse_flags(int argc, char** argv, Flags& flags, bool quiet) {
    constexpr int usage_status = 2;
    CLI::App app("Trains a multilayer perceptron on Fashion-MNIST, on all ranks of a job.",
                 std::filesystem::path(argv[0]).filename());
    app.option_defaults()->always_capture_default();
    app.add_option("--data", flags.data, "Folder with the four IDX files, gzipped or not; rank 0 reads it");
    app.add_option("--hidden", flags.hidden, "Widths of the hidden layers, such as 512,256")
        ->delimiter(',')
        ->check(CLI::Range(1, 8192));
    auto* const epochs =
        app.add_option("--epochs", flags.epochs, "Passes over the training set")->check(CLI::Range(1, 1'000'000));
    app.add_option("--steps", flags.steps, "Batches to train on, in place of --epochs")
        ->check(CLI::Range(0, 1'000'000'000))
        ->excludes(epochs);
    app.add_option("--batch", flags.batch, "Samples in a step, on all ranks together")->check(CLI::Range(1, 65'536));
    app.add_option("--learning-rate", flags.learning_rate, "Its peak; by default 0.1, or less for a batch below 256")
        ->check(CLI::Range(0.0, 10.0));
    app.add_option("--seed", flags.seed, "Decides the first weights and the order of the samples");
    app.add_option("--save", flags.save, "File for the trained weights, as raw 32-bit floats; rank 0 writes it");

    try {
        app.parse(argc, argv);
        // NaN passes CLI11's check of a range.
        if (std::isnan(flags.learning_rate.value_or(0))) throw CLI::ValidationError("--learning-rate", "Not a number");
        return std::nullopt;
    } catch (const CLI::ParseError& error) {
        if (!quiet) app.exit(error);
        return error.get_exit_code() == 0 ? 0 : usage_status;
    }
}

}  // namespace example
