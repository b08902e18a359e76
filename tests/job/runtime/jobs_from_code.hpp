// What the tests of jobs from code share.
#pragma once

#include <cstdlib>
#include <functional>

#include "support/job.hpp"
#include "support/stores.hpp"

namespace tutti::test {

inline Config config_with(std::shared_ptr<Store> store, int rank, int size) {
    return {.interface = "lo", .rank = rank, .size = size, .store = std::move(store)};
}

/// Linux has all of 127.0.0.0/8 on loopback, so tests that run side by side need not share an address.
inline std::string own_address(int port) {
    const int id = ::getpid();
    return "127.78." + std::to_string(id / 250 % 250) + "." + std::to_string(id % 250 + 1) + ":" + std::to_string(port);
}

/// Checks that the ranks of `runtime` can reach each other.
inline void check_sum(const Runtime& runtime) {
    const ProcessSet world = runtime.world();
    std::vector<int> data(20'000, world.rank() + 1);
    world.allreduce(data).get();
    CHECK(data.back() == world.size() * (world.size() + 1) / 2);
}

inline void on_threads(int count, const std::function<void(int)>& body) {
    std::vector<std::jthread> threads;
    for (int index = 0; index < count; ++index) threads.emplace_back([&, index] { CHECK_NOTHROW(body(index)); });
}

/// The launcher's job, and a folder for the stores of further jobs.
struct JobWithStores : Job {
    JobWithStores() {
        if (rank == 0) REQUIRE(::mkdtemp(folder.data()) != nullptr);
        folder = world.broadcast_value(folder).get();
    }
    JobWithStores(const JobWithStores&) = delete;

    ~JobWithStores() {
        world.barrier().get();
        if (rank == 0) std::filesystem::remove_all(folder);
    }

    Config config(const std::string& name, int own_rank, int ranks) const {
        return config_with(std::make_shared<FileStore>(folder + "/" + name), own_rank, ranks);
    }

    std::string folder = std::filesystem::temp_directory_path() / "tutti-stores-XXXXXX";
};

}  // namespace tutti::test
