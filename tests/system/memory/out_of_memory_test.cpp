// Whichever allocation fails, the rank gets `Errc::system` or goes on unharmed, and its peer is told the truth.
#include <doctest/doctest.h>

#include <cstdlib>

#include "programs.hpp"
#include "support/sanitizer.hpp"
#include "support/skip.hpp"
#include "trial.hpp"

using namespace memory;

namespace {

constexpr std::size_t longest_log = 16 << 10;

long stride() {
    const char* const text = std::getenv("ALLOCATION_STRIDE");
    return text != nullptr ? std::strtol(text, nullptr, 10) : 1;
}

/// Fails each allocation of the trial's stage in turn: once and for good, on the calling thread and on tutti's.
void fail_each_allocation(Trial trial) {
    int errors = 0;
    for (const auto threads : {Shortage::Threads::calling, Shortage::Threads::others}) {
        for (const bool persists : {false, true}) {
            for (long first = persists ? stride() / 2 : 0;; first += stride()) {
                trial.shortage = {first, threads, persists};
                const Outcome outcome = run(trial);
                INFO("allocation ", first, " of rank ", trial.victim, ", threads ", threads, ", persists ", persists);
                CHECK_MESSAGE(outcome.problem.empty(), outcome.problem);
                CHECK(outcome.logged_bytes < longest_log);
                if (!outcome.has_met_shortage) break;
                if (outcome.has_failed) ++errors;
            }
        }
    }
    CHECK(errors > 0);
}

}  // namespace

TEST_CASE("joining fails cleanly without memory") {
    for (const int victim : {0, 1})
        fail_each_allocation({.program = one_sum, .stage = Trial::Stage::joining, .victim = victim});
}

TEST_CASE("leaving fails cleanly without memory") {
    for (const int victim : {0, 1})
        fail_each_allocation({.program = one_sum, .stage = Trial::Stage::leaving, .victim = victim});
}

TEST_CASE("collectives fail cleanly without memory") { fail_each_allocation({.program = collectives}); }

TEST_CASE("ragged calls and values fail cleanly without memory") {
    fail_each_allocation({.program = ragged_and_values});
}

TEST_CASE("messages fail cleanly without memory") { fail_each_allocation({.program = messages}); }

TEST_CASE("new sets fail cleanly without memory") { fail_each_allocation({.program = new_sets}); }

TEST_CASE("shrink fails cleanly without memory, also in the coordinator's process") {
    for (const int victim : {0, 1}) fail_each_allocation({.program = shrinking, .victim = victim});
}

TEST_CASE("futures and callbacks fail cleanly without memory") {
    fail_each_allocation({.program = futures_and_callbacks});
}

TEST_CASE("tasks fail cleanly without memory") { fail_each_allocation({.program = tasks}); }

TEST_CASE("named collectives fail cleanly without memory") { fail_each_allocation({.program = named_collectives}); }

TEST_CASE("a checkpoint fails cleanly without memory") { fail_each_allocation({.program = checkpoint, .victim = 0}); }

TEST_CASE("training fails cleanly without memory") { fail_each_allocation({.program = training}); }

TEST_CASE("elastic training fails cleanly without memory") { fail_each_allocation({.program = elastic_training}); }

TEST_CASE("a rank that traces fails cleanly without memory") {
    for (const auto stage : {Trial::Stage::joining, Trial::Stage::running, Trial::Stage::leaving})
        fail_each_allocation({.program = one_sum, .stage = stage, .victim = 0, .traces = true});
}

TEST_CASE("collectives between hosts fail cleanly without memory") {
    fail_each_allocation({.program = collectives, .has_two_hosts = true});
}

TEST_CASE("under a cap on its memory, a rank that uses UCX fails with few words") {
    SKIP_IF(tutti::test::is_sanitized());
    int errors = 0;
    for (const std::size_t room : {1 << 12, 1 << 20, 1 << 22, 1 << 24}) {
        const Outcome outcome = run({.program = large_exchanges, .has_two_hosts = true, .room = room});
        INFO("room ", room);
        CHECK_MESSAGE(outcome.problem.empty(), outcome.problem);
        CHECK(outcome.logged_bytes < longest_log);
        if (outcome.has_failed) ++errors;
    }
    CHECK(errors > 0);
}
