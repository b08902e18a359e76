// Futures, and the other functions through which the program's coroutines use the loop.
#include <tutti/detail/watch.hpp>
#include <tutti/future.hpp>
#include <tutti/offload.hpp>
#include <tutti/runtime.hpp>
#include <tutti/task.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <exception>

#include "actors/runtime/process.hpp"
#include "base/log.hpp"

namespace tutti {

using detail::Completion;
using detail::Loop;
using detail::Process;

namespace {

constexpr std::size_t frame_alignment = 64;

/// How many suspended tasks this thread is in the middle of destroying.
constinit thread_local int abandoning = 0;

[[noreturn, gnu::cold, gnu::noinline]] void misuse(Errc code, const char* message) { throw Error(code, message); }

/// Whether this process has yet to finish `completion`, which may be null.
bool is_pending(const Completion* completion) noexcept {
    return completion != nullptr && !completion->is_finished() && !completion->scheduler->is_forked;
}

}  // namespace

bool Future<>::ready() const noexcept {
    if (!is_pending(completion_)) return true;
    completion_->scheduler->poll();
    return completion_->is_finished();
}

void Future<>::get() {
    if (completion_ == nullptr)
        misuse(Errc::invalid_argument,
               "this future is empty: it was never assigned, or was awaited or moved from already");
    if (!completion_->is_finished()) {
        if (completion_->scheduler->is_forked)
            misuse(Errc::closed, "a forked child cannot wait for its parent's operation");
        completion_->scheduler->wait(*completion_, false);
    }
    Completion* completion = std::exchange(completion_, nullptr);
    const std::shared_ptr<detail::Failure> failure = std::move(completion->failure);
    completion->release();
    if (failure) failure->raise();
}

bool Future<>::cancel() { return is_pending(completion_) && completion_->scheduler->cancel(*completion_); }

bool Future<>::suspend(std::coroutine_handle<> awaiter) {
    Loop* loop = Loop::current();
    if (loop == nullptr || completion_ == nullptr) return false;  // `get` blocks or throws instead
    if (!completion_->is_finished() && completion_->scheduler->is_forked) return false;
    if (completion_->awaiter) misuse(Errc::invalid_argument, "another coroutine is awaiting this future already");
    return loop->suspend(*completion_, awaiter);
}

void Future<>::drop() noexcept {
    Completion* completion = std::exchange(completion_, nullptr);
    if (!completion->is_finished()) {
        if (completion->scheduler->is_forked) return;
        const bool is_given_up = std::uncaught_exceptions() > 0 || abandoning > 0 || completion->awaiter ||
                                 completion->is_aborted_when_dropped();
        if (!completion->scheduler->cancel(*completion)) completion->scheduler->wait(*completion, is_given_up);
    }
    if (Process* process = Process::current(); completion->awaiter && process != nullptr)
        process->scheduler().withdraw(completion->awaiter);
    if (completion->failure) completion->failure->log_if_unseen();
    completion->release();
}

void detail::abort_for_bytewise_copy() noexcept {
    log(LogLevel::error,
        "the compiler has miscompiled a co_await: GCC 12 runs both arms of `?:` inside an awaited expression, so write "
        "it with `if`");
    std::abort();
}

// `operator new` with an alignment would take several times as long.
void* detail::allocate_frame(std::size_t size) {
    auto* const block = static_cast<std::uint8_t*>(::operator new(size + frame_alignment));
    const std::size_t gap = frame_alignment - reinterpret_cast<std::uintptr_t>(block) % frame_alignment;
    block[gap - 1] = static_cast<std::uint8_t>(gap);
    return block + gap;
}

void detail::free_frame(void* frame) noexcept {
    auto* const start = static_cast<std::uint8_t*>(frame);
    ::operator delete(start - start[-1]);
}

void detail::spawn(std::coroutine_handle<> coroutine) {
    if (Loop* loop = Loop::current()) return loop->spawn(coroutine);
    coroutine.resume();
}

void detail::abandon(std::coroutine_handle<> coroutine) noexcept {
    if (Process* process = Process::current(); process != nullptr) process->scheduler().withdraw(coroutine);
    ++abandoning;
    coroutine.destroy();
    --abandoning;
}

Future<> detail::start_work(std::unique_ptr<Work> work) {
    Process* const process = Process::current();
    if (Completion* const job = process != nullptr ? process->offload(std::move(work)) : nullptr) return future_of(job);
    return future_of(Completion::refused({Errc::closed, "offload was called in a process that is not in a job"}));
}

bool detail::watch(Future<>& operation, Watcher& watcher) {
    Completion* const completion = Access::completion_of(operation);
    return is_pending(completion) && completion->scheduler->watch(*completion, watcher);
}

void detail::give_up(Future<>& operation, bool waits) noexcept {
    Completion* const completion = Access::completion_of(operation);
    if (!is_pending(completion)) return;
    if (waits) return completion->scheduler->wait(*completion, true);
    completion->scheduler->give_up(*completion);
}

Task<> sleep_for(std::chrono::duration<double> duration) {
    using Clock = std::chrono::steady_clock;
    Loop* loop = Loop::current();
    if (loop == nullptr)
        throw Error(Errc::invalid_argument, "sleep_for needs a coroutine on the runtime's loop, as in Runtime::run");
    const std::chrono::duration<double> bounded(duration.count() > 0 ? std::min(duration.count(), 1e9) : 0);
    const Clock::time_point end = Clock::now() + std::chrono::ceil<Clock::duration>(bounded);
    do {  // libuv's clock is coarse, so a timer may be early
        Loop::Timer timer(
            *loop, std::chrono::ceil<std::chrono::milliseconds>(std::max(end - Clock::now(), Clock::duration())));
        co_await timer;
    } while (Clock::now() < end);
}

}  // namespace tutti
