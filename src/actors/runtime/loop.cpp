#include "actors/runtime/loop.hpp"

#include <tutti/when_all.hpp>

#include <algorithm>
#include <mutex>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/scheduler.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"

namespace tutti::detail {

namespace {

constinit thread_local Loop* running_loop = nullptr;
constinit thread_local Loop* first_bound_loop = nullptr;

}  // namespace

/// A coroutine that nobody awaits. It frees itself.
struct Loop::Root {
    struct promise_type {
        template <class... Arguments>
        explicit promise_type(Loop& owner, Arguments&... /*arguments*/) noexcept : loop(owner) {}

        /// It takes the lock because one of the program's awaitables may have moved it to another thread.
        ~promise_type() {
            const std::scoped_lock hold(loop.engine_lock_);
            if (loop.detached_.erase(get_return_object().handle) == 0) loop.root_ended_ = true;
            loop.wake();
        }

        Root get_return_object() noexcept { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() const noexcept { return {}; }
        std::suspend_never final_suspend() const noexcept { return {}; }
        void return_void() const noexcept {}
        void unhandled_exception() const noexcept { std::terminate(); }

        Loop& loop;
    };

    std::coroutine_handle<> handle;
};

Loop::Loop(Scheduler& scheduler, uv_loop_t* uv)
    : scheduler_(scheduler),
      engine_lock_(scheduler.engine_lock()),
      progress_(scheduler.progress()),
      uv_(uv),
      wakeup_(open_handle(uv_async_init, uv, this, calls<Loop, &Loop::on_wakeup>)) {}

Loop::Running::Running(Loop& loop) noexcept
    : outer_(std::exchange(running_loop, &loop)), log_scope_(loop.scheduler_.log_identity()) {}

Loop::Running::~Running() { running_loop = outer_; }

Loop* Loop::running() noexcept { return running_loop; }

Loop* Loop::current(const Scheduler* preferred) noexcept {
    if (running_loop != nullptr) return running_loop;
    for (Loop* loop = first_bound_loop; loop != nullptr; loop = loop->next_bound_) {
        if (&loop->scheduler_ == preferred) return loop;
    }
    return first_bound_loop;
}

void Loop::bind_to_thread() noexcept {
    Loop** link = &first_bound_loop;
    while (*link != nullptr) link = &(*link)->next_bound_;
    *link = this;
}

void Loop::unbind_from_thread() noexcept {
    Loop** link = &first_bound_loop;
    while (*link != this) link = &(*link)->next_bound_;
    *link = next_bound_;
}

void Loop::require_thread(std::string_view call) const {
    if (!is_mine())
        throw Error(Errc::invalid_argument, fmt::format("{} was called on a thread that is not the loop's", call));
}

Loop::Root Loop::run_root(Loop& /*loop*/, Task<> task, std::exception_ptr& error) {
    try {
        co_await task;
    } catch (...) {
        error = std::current_exception();
    }
}

Loop::Root Loop::run_detached(Loop& loop, Task<> task) {
    try {
        co_await task;
    } catch (...) {
        auto failure = Failure::of_thrown(std::current_exception());
        failure->log_once("a spawned task has failed");
        loop.scheduler_.note_escaped(std::move(failure));
    }
}

/// It takes the lock so that a `leave` either finds the loop running or is sure that only its callbacks will run it.
void Loop::begin_run() {
    const std::scoped_lock hold(engine_lock_);
    if (!running_) require_thread("Runtime::run");
    if (is_running()) {
        throw Error(Errc::invalid_argument,
                    "Runtime::run was called while the loop is running; co_await the task instead");
    }
    is_callbacks_run_ = Callback::running_for() == &scheduler_;
    if (scheduler_.is_leaving && !is_callbacks_run_)
        throw Error(Errc::closed, "Runtime::run was called while this rank is leaving the job");
    running_ = true;
}

void Loop::run(Task<> task) {
    begin_run();
    const Running running(*this);
    std::exception_ptr error;
    try {
        run_root(*this, std::move(task), error).handle.resume();
    } catch (const std::bad_alloc&) {  // for the root's frame
        running_ = false;
        throw_out_of_memory();
    }
    drive();
    running_ = false;
    if (error) std::rethrow_exception(error);
}

void Loop::detach(Task<> task) try {
    require_thread("Runtime::spawn");
    if (TaskPromise<void>* const promise = Starter::unbegun(task)) promise->fiber = spawned_->add(promise->origin);
    // Nothing may throw once the root exists, since its end must find it in `detached_`.
    make_room();
    decltype(detached_) entries{nullptr};
    auto entry = entries.extract(entries.begin());
    entry.value() = run_detached(*this, std::move(task)).handle;
    spawn(entry.value());
    const std::scoped_lock hold(engine_lock_);
    detached_.insert(std::move(entry));
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

void Loop::require_may_leave() const {
    if (!running_) require_thread("Runtime::leave");
    if (is_running())
        throw Error(Errc::invalid_argument,
                    "a rank cannot leave the job from a coroutine, or while Runtime::run is running");
}

void Loop::prepare_to_leave() {
    require_may_leave();
    const Running running(*this);  // so that the tasks' destructors find it
    std::unique_lock hold(engine_lock_);
    if (const std::size_t count = detached_.size(); count > 0 && std::uncaught_exceptions() == 0)
        if_memory_allows([&] {
            log_warning(
                fmt::format("leaving destroys {} spawned task{} that had not ended", count, count > 1 ? "s" : ""));
        });
    for (; !detached_.empty(); hold.lock()) {
        const std::coroutine_handle<> root = *detached_.begin();
        withdraw(root);
        hold.unlock();
        root.destroy();
    }
    if (const std::size_t count = awaiters(); count > 0)
        if_memory_allows([&] {
            log_warning(fmt::format("after leaving, {} waiting coroutine{} of the program's will never be resumed",
                                    count, count > 1 ? "s" : ""));
        });
    for (Timer* const timer : std::exchange(timers_, {})) timer->timer_.reset();
}

void Loop::take_posted() { ready_.take_over(posted_); }

void Loop::resume_ready() {
    resuming_.swap(ready_);
    // NOLINTNEXTLINE(modernize-loop-convert): a coroutine may make the queues grow
    for (std::size_t index = 0; index < resuming_.size(); ++index) {
        const std::coroutine_handle<> next = std::exchange(resuming_[index], nullptr);
        --(next ? suspended_ : withdrawn_);
        if (next) next.resume();
    }
    resuming_.clear();
}

void Loop::make_room() {
    if (has_room()) return;
    const std::scoped_lock hold(engine_lock_);
    grow_queues();
}

[[gnu::noinline]] void Loop::grow_queues() try {
    const std::size_t room = std::max<std::size_t>(2 * (suspended_ + withdrawn_), 16);
    for (auto* queue : {&ready_, &resuming_, &posted_}) queue->reserve(room);
    room_ = room;
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

void Loop::spawn(std::coroutine_handle<> coroutine) {
    make_room();
    ready_.push_back(coroutine);
    ++suspended_;
    on_suspended();
}

bool Loop::suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    return (suspended_ > 0 || !completion.is_finished()) && wait_or_suspend(completion, awaiter);
}

[[gnu::noinline]] bool Loop::wait_or_suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    const std::scoped_lock hold(engine_lock_);
    if (suspended_ == 0) progress_.poll_kernel_of(completion);
    if (suspended_ == 0 && progress_.spin([&] { return completion.is_finished(); })) return false;
    if (!has_room()) grow_queues();
    completion.awaiter = awaiter;
    completion.resumer = scheduler_.self();
    if (completion.is_finished()) ready_.push_back(awaiter);
    ++suspended_;
    on_suspended();
    return true;
}

[[gnu::noinline]] void Loop::post(std::coroutine_handle<> awaiter) noexcept {
    posted_.push_back(awaiter);
    wake();
}

void Loop::wake() noexcept {
    if (std::exchange(asleep_, false)) uv_async_send(wakeup_.get());
    progress_.notify();  // its thread may sleep on the transports instead
}

void Loop::withdraw(std::coroutine_handle<> coroutine) noexcept {
    for (auto* queue : {&ready_, &resuming_, &posted_}) {
        if (!queue->withdraw(coroutine)) continue;
        ++withdrawn_;
        --suspended_;
    }
    wake();  // an embedded loop may no longer need to keep the program's loop alive
}

Loop::Timer::Timer(Loop& loop, std::chrono::milliseconds duration) try
    : loop_(loop), duration_(duration), timer_(open_handle(uv_timer_init, loop.uv_, this)) {
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

Loop::Timer::~Timer() {
    if (timer_ && loop_.timers_.erase(this) > 0) --loop_.suspended_;
}

void Loop::Timer::await_suspend(std::coroutine_handle<> awaiter) try {
    loop_.make_room();
    awaiter_ = awaiter;
    loop_.timers_.insert(this);
    uv_update_time(loop_.uv_);
    uv_timer_start(timer_.get(), calls<Timer, &Timer::on_due>, static_cast<std::uint64_t>(duration_.count()), 0);
    ++loop_.suspended_;
} catch (const std::bad_alloc&) {
    throw_out_of_memory();
}

void Loop::Timer::on_due() noexcept {
    loop_.timers_.erase(this);
    timer_.reset();
    loop_.ready_.push_back(awaiter_);
    loop_.on_timer();
}

}  // namespace tutti::detail
