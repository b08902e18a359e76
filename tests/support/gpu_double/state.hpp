// What all parts of the double share. One mutex guards everything in the library that does not say otherwise.
#pragma once

#include <driver_types.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>

#include "control.hpp"

namespace tutti::gpu_double {

using Lock = std::unique_lock<std::mutex>;
using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

inline Time now() { return std::chrono::steady_clock::now(); }

/// The one `Table`. It is never destroyed, because work may still run while the process exits.
template <class Table>
Table& the() {
    static Table& table = *new Table();
    return table;
}

struct Injection {
    int countdown = 0;
    int error = 0;

    /// The error when its turn has come, otherwise 0.
    int draw() {
        if (countdown <= 0) return 0;
        return --countdown == 0 ? error : 0;
    }
};

struct State {
    State();

    std::mutex mutex;
    std::condition_variable changed;
    Settings settings;
    Counters counters;
    std::deque<Activity> timeline;
    std::deque<BlockingCall> blocking_calls;
    Injection kernel_failure;
    Injection kernel_loss;
    Injection init_failure;
    cudaError_t sticky_error = cudaSuccess;
    std::mt19937_64 random;
};

inline State& state() { return the<State>(); }

/// A copy of the setting, to be read without the lock.
inline std::atomic<bool> hollow = false;

inline thread_local bool in_host_function = false;

/// Locks the state for a call of the named function, once that is not stalled.
Lock enter(const char* function);

/// Waits while the settings stall such calls.
void stall(Lock& lock, Stall kind);

[[noreturn]] void fault(const std::string& rule);

void note_blocking_call(std::string_view kind);
void note_activity(const Activity& activity);

/// Often none, mostly short, and now and then long enough for the host to get well ahead.
Duration draw_delay(std::mt19937_64& random);

Duration time_to_move(std::size_t bytes, double bandwidth);

/// The thread takes none of the program's signals.
std::thread start_thread(std::function<void()> body);

/// Handles are numbers that are never used twice, so that a stale one is always recognised.
template <class Handle>
Handle new_handle() {
    static std::uintptr_t last = 0x1000;
    return reinterpret_cast<Handle>(last += 0x10);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace tutti::gpu_double
