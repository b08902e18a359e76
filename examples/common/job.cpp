#include "job.hpp"

#include "blas.hpp"
#include "cores.hpp"
#include "idx.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>
#include <vector>

namespace example {
namespace {

/// Keeps a mistyped path from costing a whole run.
void check_writable(const std::filesystem::path& path) {
    if (std::error_code ignored; is_directory(path, ignored))
        throw FileError(path, "cannot be written: it is a folder");
    const std::filesystem::path target = access(path.c_str(), F_OK) == 0 ? path : path.parent_path() / ".";
    if (access(target.c_str(), W_OK) != 0) {
        throw FileError(path, "cannot be written: " + std::generic_category().message(errno));
    }
}

/// Returns whether the files in `flags` can be used, and prints why if not.
bool open_files(const Flags& flags, Data& data) {
    try {
        if (!flags.save.empty()) check_writable(flags.save);
        data = read_data(flags.data);
        return true;
    } catch (const FileError& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return false;
    }
}

tutti::Task<> broadcast(tutti::ProcessSet world, Dataset& dataset) {
    std::array shape{dataset.size(), dataset.features};
    co_await world.broadcast(shape);
    dataset.features = shape[1];
    dataset.pixels.resize(shape[0] * shape[1]);
    dataset.labels.resize(shape[0]);
    co_await world.broadcast(dataset.pixels);
    co_await world.broadcast(dataset.labels);
}

tutti::Task<> divide_cores(tutti::ProcessSet world) {
    std::vector<Cores> cores(world.size());
    cores[world.rank()] = cores_of_this_process();
    for (int rank = 0; rank < world.size(); ++rank) {
        co_await world.broadcast(std::span(&cores[rank], 1), {.root = rank});
    }
    limit_blas_threads(fair_thread_count(cores, world.rank()));
}

}  // namespace

tutti::Task<int> run_trainer(tutti::ProcessSet world, Trainer* trainer, int argc, char** argv) {
    const bool first = world.rank() == 0;
    Flags flags;
    if (const std::optional<int> status = parse_flags(argc, argv, flags, /*quiet=*/!first)) co_return *status;

    Data data;
    bool usable = first && open_files(flags, data);
    co_await world.broadcast(std::span(&usable, 1));
    if (!usable) co_return EXIT_FAILURE;
    co_await broadcast(world, data.training);
    co_await broadcast(world, data.test);

    co_await divide_cores(world);
    if (first) {
        std::printf("training on %zu images with %d %s; on rank 0, %s\n", data.training.size(), world.size(),
                    world.size() == 1 ? "rank" : "ranks", describe_blas().c_str());
        std::fflush(stdout);
    }
    co_await trainer(world, flags, data);
    co_return EXIT_SUCCESS;
}

}  // namespace example
