// For tests that run on every rank of a job. Each test case joins the job anew, so a failed set harms no other case.
#pragma once

#include <tutti/tutti.hpp>

#include <doctest/doctest.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "support/skip.hpp"

namespace tutti::test {

inline void pause_for(std::chrono::milliseconds duration) { std::this_thread::sleep_for(duration); }

/// Waits, without calling tutti, until `condition` holds. Returns false if it still does not after a minute.
template <class Condition>
bool comes_true(Condition condition) {
    for (int turn = 0; turn < 60'000; ++turn, pause_for(std::chrono::milliseconds(1))) {
        if (condition()) return true;
    }
    return false;
}

/// A placement can give the tests a set whose ranks are not their world ranks.
inline ProcessSet placed_world(const Runtime& runtime) {
    const ProcessSet world = runtime.world();
    if (std::getenv("REVERSED_WORLD") == nullptr) return world;
    const std::vector<int> ranks(world.members().rbegin(), world.members().rend());
    return world.ordered_subset(ranks);
}

struct Job {
    explicit Job(const Config& config = {}) : runtime(config) {}
    explicit Job(uv_loop_s& loop) : runtime(loop) {}

    bool is_last() const { return rank == size - 1; }

    /// What a sum gives if each rank passes its rank plus one.
    int triangle() const { return size * (size + 1) / 2; }

    /// Orders two ranks without tutti, through a file that the waiting rank removes.
    void cue(int other) const { std::ofstream{cue_file(other)}; }
    void await_cue() const {
        REQUIRE(comes_true([&] { return std::filesystem::remove(cue_file(rank)); }));
    }

    void cue_others() const {
        for (int other = 0; other < size; ++other) {
            if (other != rank) cue(other);
        }
    }

    static std::filesystem::path cue_file(int rank) {
        return std::filesystem::temp_directory_path() /
               ("tutti-cue-" + std::to_string(::getppid()) + "-" + std::to_string(rank));
    }

    Runtime runtime;
    ProcessSet world = placed_world(runtime);
    int rank = world.rank();
    int size = world.size();
};

/// The `Error` that `action` throws. The test fails if there is none.
template <class Action>
Error error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error;
    }
    FAIL_CHECK("no error was thrown");
    return {Errc{}, "no error"};
}

template <class T>
Error error_of(Future<T> future) {
    return error_of([&] { (void)future.get(); });
}

inline void check_error(const Error& error, Errc code, std::initializer_list<std::string_view> parts = {}) {
    const std::string message = error.what();
    INFO(message);
    CHECK(error.code() == code);
    for (const std::string_view part : parts) CHECK_MESSAGE(message.find(part) != std::string::npos, std::string(part));
}

}  // namespace tutti::test
