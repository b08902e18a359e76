#include "base/run_clock.hpp"

#include <tutti/error.hpp>

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "base/out_of_memory.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

namespace {

constinit std::atomic<RunClock::duration> time_paused{RunClock::duration()};

// The clock stops here until the detector has woken, so a thread that resumes before the detector sees no jump.
constinit std::atomic<RunClock::duration> latest_run_time{RunClock::duration::max()};

constinit std::mutex detectors_mutex;
constinit int pause_detectors = 0;
constinit unsigned forks_so_far = 0;
constinit std::jthread* detector_thread = nullptr;

RunClock::duration unpaused_time() noexcept {
    const RunClock::duration paused = time_paused;
    return std::chrono::steady_clock::now().time_since_epoch() - paused;
}

void let_clock_run_on() noexcept {
    const RunClock::duration time = unpaused_time();
    const RunClock::duration counted = std::min(time, latest_run_time.load());
    time_paused = time_paused.load() + (time - counted);
    latest_run_time = counted + RunClock::longest_gap;
}

/// The thread's maker makes `stopped`, since that allocates.
void detect_pauses(const std::stop_token& stop, const std::unique_ptr<std::condition_variable_any>& stopped) {
    ::pthread_setname_np(::pthread_self(), "tutti-clock");
    std::mutex mutex;
    for (std::unique_lock hold(mutex); !stop.stop_requested(); let_clock_run_on())
        stopped->wait_for(hold, stop, RunClock::longest_gap / 2, [] { return false; });
    latest_run_time = RunClock::duration::max();
}

void forget_parents_detectors() noexcept {
    ++forks_so_far;
    pause_detectors = 0;
    latest_run_time = RunClock::duration::max();
    detectors_mutex.unlock();
}

[[gnu::constructor(101)]] void guard_clock_from_forks() {
    ::pthread_atfork([] { detectors_mutex.lock(); }, [] { detectors_mutex.unlock(); }, forget_parents_detectors);
}

}  // namespace

RunClock::time_point RunClock::now() noexcept {
    const duration latest = latest_run_time;  // first, since the detector sets it last
    return time_point(std::min(unpaused_time(), latest));
}

RunClock::PauseDetector::PauseDetector() : forks_(forks_so_far) {
    const std::scoped_lock hold(detectors_mutex);
    if (pause_detectors == 0) {
        const SignalBlock block;
        let_clock_run_on();
        try {
            detector_thread = new std::jthread(detect_pauses, std::make_unique<std::condition_variable_any>());
        } catch (const std::exception& error) {
            latest_run_time = duration::max();
            if (is_handling_out_of_memory()) throw;
            throw Error(Errc::system, std::string("cannot start a thread for the clock: ") + error.what());
        }
    }
    ++pause_detectors;
}

RunClock::PauseDetector::~PauseDetector() {
    const std::scoped_lock hold(detectors_mutex);
    if (forks_ == forks_so_far && --pause_detectors == 0) delete detector_thread;
}

}  // namespace tutti::detail
