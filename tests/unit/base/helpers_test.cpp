#include "base/helpers.hpp"

#include <doctest/doctest.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <optional>
#include <sstream>
#include <thread>
#include <vector>

#include "support/helper_threads.hpp"
#include "support/skip.hpp"

using namespace tutti::detail;
using namespace tutti::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t small_cache = 16 << 10;  // so that a part has a thousand bytes

template <class Condition>
bool comes_true(Condition condition) {
    for (int turn = 0; turn < 60'000; ++turn, std::this_thread::sleep_for(1ms)) {
        if (condition()) return true;
    }
    return false;
}

/// Has each of the `threads` call `visit`, by holding each part until all have begun.
template <class Visit>
void on_every_thread(Helpers& helpers, int threads, Visit visit) {
    std::atomic<int> begun = 0;
    std::atomic<int> met = 0;
    helpers.share(threads * Helpers::granule * 8, 1, [&](std::size_t, std::size_t) {
        ++begun;
        if (comes_true([&] { return begun == threads; })) ++met;
        visit();
    });
    CHECK(met == threads);
}

void check_each_item_is_done_once(Helpers& helpers, std::size_t count) {
    std::vector<char> done(count);
    helpers.share(count, 1, [&](std::size_t first, std::size_t length) {
        for (std::size_t index = first; index < first + length; ++index) ++done[index];
    });
    CHECK(std::ranges::count(done, 1) == count);
}

int parts_of(Helpers& helpers, std::size_t bytes) {
    std::atomic<int> parts = 0;
    helpers.share(bytes, 1, [&](std::size_t, std::size_t) { ++parts; });
    return parts;
}

int own_cpu_count() {
    cpu_set_t cpus;
    return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

}  // namespace

TEST_CASE("each item is done once, whether the helpers spin, sleep or have no core") {
    for (const int threads : {2, 3, 20}) {
        Helpers helpers(threads, small_cache);
        for (std::size_t turn = 0; turn < 300; ++turn) {
            check_each_item_is_done_once(helpers, turn * 211);
            std::this_thread::sleep_for(turn % 4 * 40us);
        }
    }
}

TEST_CASE("little work is not shared, nor is any during a pause") {
    Helpers helpers(4, small_cache);
    CHECK(parts_of(helpers, Helpers::least_bytes(small_cache) - 1) == 1);
    {
        const Helpers::Pause pause(&helpers);
        CHECK(parts_of(helpers, 1 << 20) == 1);
    }
    CHECK(parts_of(helpers, 1 << 20) == 4);
}

TEST_CASE("helpers start at first use, are not woken while idle, and end with their owner") {
    REQUIRE(comes_true([] { return helper_threads().empty(); }));
    constexpr int threads = 12;  // some are woken by other helpers
    std::optional<Helpers> helpers(std::in_place, threads, small_cache);
    CHECK(helper_threads().empty());
    for (int turn = 0; turn < 2; ++turn) {
        on_every_thread(*helpers, threads, [] {});
        CHECK(helper_threads().size() == threads - 1);
        const auto states = [] {  // with their counts of context switches
            std::ostringstream text;
            for (const auto& thread : helper_threads()) {
                std::ifstream status(thread / "status");
                for (std::string line; std::getline(status, line);) {
                    if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos) text << line;
                }
            }
            return text.str();
        };
        CHECK(comes_true([&] {
            const std::string before = states();
            std::this_thread::sleep_for(100ms);
            return before.find("running") == std::string::npos && states() == before;
        }));
    }
    helpers.reset();
    CHECK(comes_true([] { return helper_threads().empty(); }));
}

TEST_CASE("helpers round as the caller does at the time") {
    Helpers helpers(3, small_cache);
    for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
        std::fesetround(rounding);
        std::atomic<int> alike = 0;
        on_every_thread(helpers, 3, [&] { alike += static_cast<int>(std::fegetround() == rounding); });
        CHECK(alike == 3);
    }
}

TEST_CASE("helpers keep the rank's cores if the caller is pinned later") {
    const int cpus = own_cpu_count();
    SKIP_IF(cpus < 2);
    Helpers helpers(3, small_cache);
    std::atomic<int> unpinned = 0;
    std::jthread([&] {
        cpu_set_t one{};
        CPU_SET(::sched_getcpu(), &one);
        ::sched_setaffinity(0, sizeof one, &one);
        on_every_thread(helpers, 3, [&] { unpinned += static_cast<int>(own_cpu_count() == cpus); });
    }).join();
    CHECK(unpinned == 2);
}

TEST_CASE("the caller does all parts if no thread can be started") {
    REQUIRE(comes_true([] { return helper_threads().empty(); }));
    pthread_attr_t usual;
    pthread_attr_t impossible;
    ::pthread_getattr_default_np(&usual);
    ::pthread_attr_init(&impossible);
    ::pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    REQUIRE(::pthread_setattr_default_np(&impossible) == 0);
    Helpers helpers(4, small_cache);
    check_each_item_is_done_once(helpers, 100'000);
    ::pthread_setattr_default_np(&usual);
    ::pthread_attr_destroy(&usual);
    CHECK(helper_threads().empty());
}
