// Futures, and the other functions through which the program's coroutines use the loop.
#include <tutti/detail/results.hpp>
#include <tutti/future.hpp>
#include <tutti/offload.hpp>
#include <tutti/runtime.hpp>
#include <tutti/task.hpp>
#include <tutti/when_any.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <exception>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/first_finished.hpp"
#include "actors/runtime/inside_combine.hpp"
#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "base/background.hpp"
#include "base/log.hpp"

namespace tutti {

using detail::Completion;
using detail::Loop;

namespace {

constexpr std::size_t frame_alignment = 64;

/// How many suspended tasks this thread is in the middle of destroying.
constinit thread_local int abandoning = 0;

[[noreturn, gnu::cold, gnu::noinline]] void misuse(Errc code, const char* message) { throw Error(code, message); }

/// The program may answer the error with `abort` or `_exit`, which would lose the records that explain it.
[[noreturn, gnu::cold, gnu::noinline]] void flush_and_raise(detail::Failure& failure) {
    detail::flush_log();
    failure.raise();
}

/// Whether this process has yet to finish `completion`, which may be null.
bool is_pending(const Completion* completion) noexcept {
    return completion != nullptr && !completion->is_finished() && !completion->scheduler->is_forked;
}

void require_valid(const Completion* completion) {
    if (completion == nullptr)
        misuse(Errc::invalid_argument,
               "this future is empty: it was never assigned, or was awaited or moved from already");
}

[[noreturn]] void refuse_parents_operation() {
    misuse(Errc::closed, "a forked child cannot wait for its parent's operation");
}

/// A duration that is negative or not a number counts as zero, and one of over thirty years as that.
std::chrono::nanoseconds bounded_wait(std::chrono::duration<double> duration) noexcept {
    const std::chrono::duration<double> bounded(duration.count() > 0 ? std::min(duration.count(), 1e9) : 0);
    return std::chrono::ceil<std::chrono::nanoseconds>(bounded);
}

/// `future` is unfinished, and of another rank than `loop`.
[[gnu::noinline]] void move_to_loop(Future<>& future, const Loop& loop) try {
    Completion& completion = *detail::Access::completion_of(future);
    if (loop.has_no_other_work()) completion.scheduler->spin(completion);
    if (!completion.is_finished()) future = detail::relay(future, loop.scheduler());
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

}  // namespace

bool Future<>::ready() const noexcept {
    if (!is_pending(completion_)) return true;
    completion_->scheduler->poll();
    return completion_->is_finished();
}

bool Future<>::wait_for(std::chrono::duration<double> duration) const {
    require_valid(completion_);
    if (!is_pending(completion_)) return true;
    const auto deadline = detail::RunClock::now() + bounded_wait(duration);
    completion_->scheduler->wait(*completion_, &deadline);
    return completion_->is_finished();
}

void Future<>::get() {
    require_valid(completion_);
    if (!completion_->is_finished()) {
        if (completion_->scheduler->is_forked) refuse_parents_operation();
        completion_->scheduler->wait(*completion_);
    }
    Completion* completion = std::exchange(completion_, nullptr);
    const std::shared_ptr<detail::Failure> failure = std::move(completion->failure);
    completion->release();
    if (failure) flush_and_raise(*failure);
}

bool Future<>::cancel() { return is_pending(completion_) && completion_->scheduler->cancel(*completion_); }

void Future<>::abort() noexcept {
    if (is_pending(completion_)) completion_->scheduler->abort(*completion_);
}

bool Future<>::suspend(std::coroutine_handle<> awaiter) {
    if (completion_ == nullptr) return false;  // `get` throws instead
    Loop* const loop = Loop::current(completion_->scheduler);
    if (loop == nullptr || loop->scheduler().is_forked) return false;  // `get` blocks or throws instead
    if (completion_->awaiter) misuse(Errc::invalid_argument, "another coroutine is awaiting this future already");
    if (completion_->scheduler != &loop->scheduler() && !completion_->is_finished()) [[unlikely]]
        move_to_loop(*this, *loop);
    return loop->suspend(*completion_, awaiter);
}

void Future<>::drop() noexcept {
    Completion* completion = std::exchange(completion_, nullptr);
    if (!completion->is_finished()) {
        if (completion->scheduler->is_forked) return;
        detail::abort_if_inside_combine("destroyed an unfinished future");
        const bool is_given_up = std::uncaught_exceptions() > 0 || abandoning > 0 || completion->awaiter ||
                                 completion->is_aborted_when_dropped();
        if (!completion->scheduler->cancel(*completion)) {
            if (is_given_up) completion->scheduler->abort(*completion);
            completion->scheduler->wait(*completion);
            if (is_given_up && completion->failure && dependence_of(*completion) == detail::Dependence::outside)
                completion->failure->seen = true;
        }
    }
    if (completion->awaiter) {
        if (const auto resumer = completion->resumer.lock()) resumer->withdraw(completion->awaiter);
    }
    if (completion->failure && !completion->failure->seen && !completion->failure->logged) {
        completion->failure->log_if_unseen();
        detail::flush_log();
    }
    completion->release();
}

void detail::abort_for_bytewise_copy() noexcept {
    log(LogLevel::error,
        "the compiler has miscompiled a co_await: GCC 12 runs both arms of `?:` inside an awaited expression, so write "
        "it with `if`");
    finish_log();
    std::abort();
}

// `operator new` with an alignment would take several times as long.
void* detail::allocate_frame(std::size_t size) try {
    auto* const block = static_cast<std::uint8_t*>(::operator new(size + frame_alignment));
    const std::size_t gap = frame_alignment - reinterpret_cast<std::uintptr_t>(block) % frame_alignment;
    block[gap - 1] = static_cast<std::uint8_t>(gap);
    return block + gap;
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

void detail::free_frame(void* frame) noexcept {
    auto* const start = static_cast<std::uint8_t*>(frame);
    ::operator delete(start - start[-1]);
}

std::weak_ptr<detail::Scheduler> detail::spawn(std::coroutine_handle<> coroutine) {
    Loop* const loop = Loop::current();
    if (loop == nullptr) {
        coroutine.resume();
        return {};
    }
    loop->spawn(coroutine);
    return loop->scheduler().self();
}

void detail::abandon(std::coroutine_handle<> coroutine, const std::weak_ptr<Scheduler>& spawned_on) noexcept {
    const std::shared_ptr<Scheduler> spawner = spawned_on.lock();
    if (spawner) spawner->withdraw(coroutine);
    if (const Loop* const loop = Loop::current(); loop != nullptr && &loop->scheduler() != spawner.get())
        loop->scheduler().withdraw(coroutine);
    ++abandoning;
    coroutine.destroy();
    --abandoning;
}

Future<> detail::start_work(std::unique_ptr<Work> work) try {
    if (const auto process = current_process()) {
        if (Completion* const job = process->offload(work)) return future_of(job);
    }
    for (const auto& other : all_processes()) {  // that one is leaving
        if (Completion* const job = other->offload(work)) return future_of(job);
    }
    return future_of(Completion::refused({Errc::closed, "offload was called in a process that is not in a job"}));
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

Future<> detail::start_in_background(const ProcessSet& set, const char* name, std::function<void()> work) {
    return Access::handle_of(set).process().start_in_background(name, std::move(work));
}

void detail::run_when_finished(const Future<>& operation, std::unique_ptr<Work> work) try {
    Completion* const completion = Access::completion_of(operation);
    require_valid(completion);
    std::shared_ptr<Scheduler> scheduler;
    if (!completion->is_finished()) {
        if (completion->scheduler->is_forked) refuse_parents_operation();
        scheduler = completion->scheduler->self().lock();
    } else if (const auto process = current_process(completion->scheduler)) {
        // The completion's scheduler may be gone. No other rank answers for its callbacks then.
        if (completion->scheduler == nullptr || completion->scheduler == &process->scheduler())
            scheduler = process->scheduler().self().lock();
    }
    Callback::start(*completion, std::move(scheduler), std::move(work));
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

Future<std::size_t> detail::first_finished(std::span<const Future<>* const> operations) try {
    auto result = std::make_unique<NumberResult<std::size_t>>(0);
    std::vector<Completion*> members;
    for (const Future<>* const operation : operations) {
        Completion* const member = Access::completion_of(*operation);
        if (member != nullptr && !is_pending(member)) {
            result->value = members.size();
            return future_of(std::move(result), follow_finished(*member));
        }
        members.push_back(member);
    }
    Future<> first =
        std::ranges::count(members, nullptr) < std::ssize(members)
            ? follow_first(members, result->value)
            : future_of(Completion::refused(
                  {Errc::invalid_argument, "when_any has nothing to wait for: none of its futures is valid"}));
    return future_of(std::move(result), std::move(first));
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

Task<> sleep_for(std::chrono::duration<double> duration) {
    Loop* loop = Loop::current();
    if (loop == nullptr)
        throw Error(Errc::invalid_argument, "sleep_for needs a coroutine on the runtime's loop, as in Runtime::run");
    using Clock = std::chrono::steady_clock;  // a sleep is no deadline, so a pause counts
    const Clock::time_point end = Clock::now() + bounded_wait(duration);
    do {  // libuv's clock is coarse, so a timer may be early
        Loop::Timer timer(
            *loop, std::chrono::ceil<std::chrono::milliseconds>(std::max(end - Clock::now(), Clock::duration())));
        co_await timer;
    } while (Clock::now() < end);
}

}  // namespace tutti
