#include "actors/loop.hpp"

#include <algorithm>
#include <mutex>

namespace tutti::detail {

namespace {
constinit thread_local Loop* current_loop = nullptr;
}

/// A coroutine that starts at once and frees itself.
struct Loop::Root {
    struct promise_type {
        Root get_return_object() const noexcept { return {}; }
        std::suspend_never initial_suspend() const noexcept { return {}; }
        std::suspend_never final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() const noexcept { std::terminate(); }
    };
};

Loop::Loop(Baton& baton, Progress& progress)
    : baton_(baton), progress_(progress), bell_(open_handle(uv_async_init, uv_, this, nullptr)) {}

Loop* Loop::current() noexcept { return current_loop; }

Loop::Root Loop::run_root(Loop& loop, Task<> task, std::exception_ptr& error) {
    try {
        co_await task;
    } catch (...) {
        error = std::current_exception();
    }
    const std::scoped_lock hold(loop.baton_);  // an awaitable of the program's may have moved it to another thread
    loop.root_ended_ = true;
    loop.wake();
}

void Loop::run(Task<> task) {
    if (running_.exchange(true)) {
        throw Error(Errc::invalid_argument, "Runtime::run was called while it is running; co_await the task instead");
    }
    current_loop = this;
    std::exception_ptr error;
    run_root(*this, std::move(task), error);
    for (std::unique_lock hold(baton_); !std::exchange(root_ended_, false); hold.lock()) {
        collect();
        hold.unlock();
        turn();
    }
    current_loop = nullptr;
    running_ = false;
    if (error) std::rethrow_exception(error);
}

/// Advances the engine. Waits, if no coroutine is ready, until one is or a timer is due.
void Loop::collect() {
    const auto has_news = [&] { return !mailbox_.empty() || root_ended_ || is_timer_due(); };
    if (!ready_.empty()) {
        progress_.step();
    } else if (!progress_.spin(has_news)) {
        asleep_ = true;
        progress_.begin_sleep();
        baton_.unlock();
        uv_run(uv_.get(), UV_RUN_ONCE);
        baton_.lock();
        progress_.end_sleep();
        asleep_ = false;
    }
    ready_.insert(ready_.end(), mailbox_.begin(), mailbox_.end());
    mailbox_.clear();
}

void Loop::turn() {
    if (is_timer_due()) uv_run(uv_.get(), UV_RUN_NOWAIT);
    resuming_.swap(ready_);
    for (std::coroutine_handle<>& next : resuming_) {
        if (!next) continue;
        --suspended_;
        std::exchange(next, nullptr).resume();
    }
    resuming_.clear();
}

bool Loop::is_timer_due() noexcept {
    if (timers_ == 0) return false;
    uv_update_time(uv_.get());
    return uv_backend_timeout(uv_.get()) == 0;
}

void Loop::spawn(std::coroutine_handle<> coroutine) {
    ready_.push_back(coroutine);
    ++suspended_;
}

bool Loop::suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    return (suspended_ > 0 || !completion.is_finished()) && wait_or_suspend(completion, awaiter);
}

[[gnu::noinline]] bool Loop::wait_or_suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    const std::scoped_lock hold(baton_);
    if (suspended_ == 0 && progress_.spin([&] { return completion.is_finished(); })) return false;
    completion.awaiter = awaiter;
    if (completion.is_finished()) ready_.push_back(awaiter);
    ++suspended_;
    return true;
}

[[gnu::noinline]] void Loop::post(std::coroutine_handle<> awaiter) {
    mailbox_.push_back(awaiter);
    wake();
}

void Loop::wake() noexcept {
    if (std::exchange(asleep_, false)) uv_async_send(bell_.get());
}

void Loop::withdraw(std::coroutine_handle<> coroutine) noexcept {
    for (auto* queue : {&ready_, &resuming_, &mailbox_}) {
        const auto found = std::ranges::find(*queue, coroutine);
        if (found == queue->end()) continue;
        *found = nullptr;
        --suspended_;
    }
}

Loop::Timer::Timer(Loop& loop, std::chrono::milliseconds duration)
    : loop_(loop), duration_(duration), timer_(open_handle(uv_timer_init, loop.uv_, this)) {}

Loop::Timer::~Timer() {
    if (!awaiter_ || uv_is_active(reinterpret_cast<uv_handle_t*>(timer_.get())) == 0) return;
    --loop_.timers_;
    --loop_.suspended_;
}

void Loop::Timer::await_suspend(std::coroutine_handle<> awaiter) {
    awaiter_ = awaiter;
    uv_update_time(loop_.uv_.get());
    uv_timer_start(timer_.get(), calls<Timer, &Timer::on_due>, static_cast<std::uint64_t>(duration_.count()), 0);
    ++loop_.timers_;
    ++loop_.suspended_;
}

void Loop::Timer::on_due() noexcept {
    --loop_.timers_;
    loop_.ready_.push_back(awaiter_);
    uv_stop(loop_.uv_.get());  // or libuv 1.44 would go on to block
}

}  // namespace tutti::detail
