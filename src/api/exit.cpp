// What `exit` does to the ranks of a process, in three steps.
//
// 1. Callbacks stop, before any static object is destroyed.
// 2. A handler learns the status, and ends the waits that have no deadline.
// 3. The ranks leave. That comes after the program's handlers and static destructors, which may still use the jobs.
#include "api/exit.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/process.hpp"
#include "base/log.hpp"

namespace tutti::detail {

namespace {

constinit std::atomic<bool> is_exiting_with_zero = false;

/// `exit` first destroys the `thread_local` objects of its thread. Those of the main thread go at no other time.
void watch_main_thread() {
    struct Watch {
        ~Watch() { Callback::on_exit(); }
    };
    if (::gettid() != ::getpid()) return;
    [[maybe_unused]] thread_local const Watch watch;
}

void tell_ranks(void (Process::*step)()) noexcept try {
    if (!is_exiting_with_zero) return;
    for (const auto& process : all_processes()) {
        try {
            if (!process->is_static) (*process.*step)();
        } catch (const std::exception& error) {
            log_error(error.what());
        }
    }
} catch (const std::bad_alloc&) {
    log_error("this process is out of memory, and exits without leaving its jobs");
}

/// Handlers run in the reverse order of their registration. This one cannot use `on_exit`, whose handlers from before
/// `main` run only after all libraries have been shut down.
[[gnu::constructor]] void watch_from_load() {
    watch_main_thread();
    std::atexit([] { tell_ranks(&Process::leave_at_exit); });
}

}  // namespace

void watch_for_exit([[maybe_unused]] const Runtime* runtime, [[maybe_unused]] Process& process) {
    watch_main_thread();
#ifdef __GLIBC__  // `atexit` is not told the status
    Dl_info unused{};
    process.is_static = ::dladdr(runtime, &unused) != 0;
    const auto note_status = [](int status, void* /*argument*/) {
        Callback::on_exit();
        is_exiting_with_zero = status == 0;
        tell_ranks(&Process::stop_listening_at_exit);
    };
    [[maybe_unused]] static const int once = ::on_exit(note_status, nullptr);
#endif
}

}  // namespace tutti::detail
