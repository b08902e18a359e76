#include "job.hpp"

#include "blas.hpp"
#include "cores.hpp"
#include "idx.hpp"

#include <tutti/cuda.hpp>
#include <tutti/train/trainer.hpp>

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>
#include <utility>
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

/// Refuses choices that conflict, before the data is read.
void check_strategy(const Job& job) {
    try {
        const tutti::train::Trainer unused(job.world, job.flags.strategy, [](std::int64_t) {});
    } catch (const tutti::Error& error) {
        throw UsageError(error.what());
    }
}

/// Rank 0 reads the data unless it has it, and sends it if any rank lacks it. Returns whether the files can be used.
tutti::Task<bool> share_data(Job& job) {
    const tutti::ProcessSet& world = job.world;
    const bool has_data = job.data.test.size() > 0;
    const bool all_have_data = co_await world.all(has_data);
    if (all_have_data) co_return true;
    const bool usable = co_await world.all(world.rank() != 0 || has_data || open_files(job.flags, job.data));
    if (!usable) co_return false;

    Data data = std::exchange(job.data, {});  // a failure must leave none, rather than half of it
    co_await broadcast(world, data.training);
    co_await broadcast(world, data.test);
    job.data = std::move(data);
    co_return true;
}

tutti::Task<> prepare_and_train(Training* training, Job& job, int& status) {
    const tutti::ProcessSet& world = job.world;
    if (job.device == Device::cuda) tutti::cuda::select_device(world);
    if (job.device == Device::opencl && !job.opencl) job.opencl = OpenclDevice::open(world.local_rank());
    const bool usable = co_await share_data(job);
    status = usable ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!usable) co_return;

    co_await divide_cores(world);
    if (world.rank() == 0) {
        std::printf("training on %zu images with %d %s; on rank 0, %s\n", job.data.training.size(), world.size(),
                    world.size() == 1 ? "rank" : "ranks", describe_blas().c_str());
        std::fflush(stdout);
    }
    co_await training(job);
}

int run_training(tutti::Runtime& runtime, Training* training, Job& job) {
    check_strategy(job);
    int status = EXIT_FAILURE;
    const auto body = [&](tutti::train::Elastic& elastic) {
        job.world = elastic.set();
        job.elastic = &elastic;
        return prepare_and_train(training, job, status);
    };
    if (job.flags.elastic) {
        runtime.run(tutti::train::run_elastic(job.world, body));
    } else {
        runtime.run(prepare_and_train(training, job, status));
    }
    return status;
}

/// No rank ends, which would make the launcher stop the others, before rank 0 has printed.
int end_early(const tutti::ProcessSet& world, const EarlyExit& exit) {
    if (world.rank() == 0) {
        std::fputs(exit.text.c_str(), exit.status == 0 ? stdout : stderr);
        std::fflush(stdout);
    }
    world.barrier().get();
    return exit.status;
}

/// A rank must know this when it joins, and only joining tells it its host. So a mixed job joins twice.
Device device_of_this_host(const std::vector<Device>& devices) {
    if (devices.size() == 1) return devices.front();
    const tutti::Runtime runtime({.gpu = false});
    return devices[runtime.world().host_index() % devices.size()];
}

}  // namespace

int run_job(Training* training, const Program& program, int argc, char** argv) {
    std::optional<tutti::Runtime> runtime;  // outlives the handler, so a cause is printed before the others hear of it
    try {
        Flags flags;
        const std::optional<EarlyExit> exit = parse_flags(program, argc, argv, flags);
        const Device device = exit ? Device::cpu : device_of_this_host(flags.devices);
        runtime.emplace(tutti::Config{.gpu = device != Device::cpu});
        Job job{.world = runtime->world(), .flags = flags, .data = {}, .device = device};
        if (exit) return end_early(job.world, *exit);
        try {
            const int status = run_training(*runtime, training, job);
            runtime->leave();
            return status;
        } catch (const UsageError& error) {
            return end_early(job.world, {usage_status, "error: " + std::string(error.what()) + '\n'});
        }
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return EXIT_FAILURE;
    }
}

}  // namespace example
