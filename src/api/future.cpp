// Futures, and the other ways in which coroutines meet the loop.
#include <tutti/future.hpp>
#include <tutti/offload.hpp>
#include <tutti/runtime.hpp>
#include <tutti/task.hpp>

#include <algorithm>
#include <cstdint>
#include <exception>

#include "actors/runtime/process.hpp"

namespace tutti {

using detail::Completion;
using detail::Loop;
using detail::Process;

namespace {

constexpr std::size_t frame_alignment = 64;

/// How many suspended tasks this thread is in the middle of destroying.
constinit thread_local int abandoning = 0;

[[noreturn, gnu::cold, gnu::noinline]] void misuse(Errc code, const char* message) { throw Error(code, message); }

}  // namespace

bool Future<>::ready() const noexcept {
    if (completion_ == nullptr || completion_->is_finished() || completion_->process->is_forked()) return true;
    completion_->process->nudge();
    return completion_->is_finished();
}

void Future<>::get() {
    if (completion_ == nullptr)
        misuse(Errc::invalid_argument,
               "this future is empty: it was never assigned, or was awaited or moved from already");
    if (!completion_->is_finished()) {
        if (completion_->process->is_forked())
            misuse(Errc::closed, "a forked child cannot wait for its parent's operation");
        completion_->process->wait(*completion_, false);
    }
    Completion* completion = std::exchange(completion_, nullptr);
    const std::shared_ptr<detail::Failure> failure = std::move(completion->failure);
    completion->release();
    if (failure) failure->raise();
}

bool Future<>::suspend(std::coroutine_handle<> awaiter) {
    Loop* loop = Loop::current();
    if (loop == nullptr || completion_ == nullptr) return false;  // `get` blocks or throws instead
    if (!completion_->is_finished() && completion_->process != nullptr && completion_->process->is_forked())
        return false;
    if (completion_->awaiter) misuse(Errc::invalid_argument, "another coroutine is awaiting this future already");
    return loop->suspend(*completion_, awaiter);
}

void Future<>::drop() noexcept {
    Completion* completion = std::exchange(completion_, nullptr);
    if (!completion->is_finished()) {
        if (completion->process->is_forked()) return;
        const bool is_given_up = std::uncaught_exceptions() > 0 || abandoning > 0 || completion->awaiter ||
                                 completion->is_aborted_when_dropped();
        completion->process->wait(*completion, is_given_up);
    }
    if (Process* process = Process::current(); completion->awaiter && process != nullptr && !process->is_forked())
        process->withdraw(completion->awaiter);
    if (completion->failure) completion->failure->log_if_unseen();
    completion->release();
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
    if (Process* process = Process::current(); process != nullptr && !process->is_forked())
        process->withdraw(coroutine);
    ++abandoning;
    coroutine.destroy();
    --abandoning;
}

Future<> detail::start_work(std::unique_ptr<Work> work) {
    if (Process* process = Process::current()) return future_of(process->offload(std::move(work)));
    return future_of(Completion::failed(Failure::of(Error(Errc::closed, "offload needs a Runtime"))));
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
