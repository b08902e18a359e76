#include "actors/runtime/loop.hpp"

#include <tutti/when_all.hpp>

#include <algorithm>
#include <mutex>

#include "actors/runtime/callback.hpp"
#include "actors/runtime/scheduler.hpp"
#include "base/log.hpp"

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
        auto failure = std::make_shared<Failure>(std::current_exception());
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
    run_root(*this, std::move(task), error).handle.resume();
    drive();
    running_ = false;
    if (error) std::rethrow_exception(error);
}

void Loop::detach(Task<> task) {
    require_thread("Runtime::spawn");
    if (TaskPromise<void>* const promise = Starter::unbegun(task)) promise->fiber = spawned_->add(promise->origin);
    const Root root = run_detached(*this, std::move(task));
    spawn(root.handle);
    const std::scoped_lock hold(engine_lock_);
    detached_.insert(root.handle);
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
        log_warning(fmt::format("leaving destroys {} spawned task{} that had not ended", count, count > 1 ? "s" : ""));
    for (; !detached_.empty(); hold.lock()) {
        const std::coroutine_handle<> root = *detached_.begin();
        withdraw(root);
        hold.unlock();
        root.destroy();
    }
    if (const std::size_t count = awaiters(); count > 0)
        log_warning(fmt::format("after leaving, {} waiting coroutine{} of the program's will never be resumed", count,
                                count > 1 ? "s" : ""));
    for (Timer* const timer : std::exchange(timers_, {})) timer->timer_.reset();
}

void Loop::take_posted() {
    ready_.insert(ready_.end(), posted_.begin(), posted_.end());
    posted_.clear();
}

void Loop::resume_ready() {
    resuming_.swap(ready_);
    for (std::coroutine_handle<>& next : resuming_) {
        if (!next) continue;
        --suspended_;
        std::exchange(next, nullptr).resume();
    }
    resuming_.clear();
}

void Loop::spawn(std::coroutine_handle<> coroutine) {
    ready_.push_back(coroutine);
    ++suspended_;
    on_suspended();
}

bool Loop::suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    return (suspended_ > 0 || !completion.is_finished()) && wait_or_suspend(completion, awaiter);
}

[[gnu::noinline]] bool Loop::wait_or_suspend(Completion& completion, std::coroutine_handle<> awaiter) {
    const std::scoped_lock hold(engine_lock_);
    if (suspended_ == 0 && progress_.spin([&] { return completion.is_finished(); })) return false;
    completion.awaiter = awaiter;
    completion.resumer = scheduler_.self();
    if (completion.is_finished()) ready_.push_back(awaiter);
    ++suspended_;
    on_suspended();
    return true;
}

[[gnu::noinline]] void Loop::post(std::coroutine_handle<> awaiter) {
    posted_.push_back(awaiter);
    wake();
}

void Loop::wake() noexcept {
    if (std::exchange(asleep_, false)) uv_async_send(wakeup_.get());
}

void Loop::withdraw(std::coroutine_handle<> coroutine) noexcept {
    for (auto* queue : {&ready_, &resuming_, &posted_}) {
        const auto found = std::ranges::find(*queue, coroutine);
        if (found == queue->end()) continue;
        *found = nullptr;
        --suspended_;
    }
    wake();  // an embedded loop may no longer need to keep the program's loop alive
}

Loop::Timer::Timer(Loop& loop, std::chrono::milliseconds duration)
    : loop_(loop), duration_(duration), timer_(open_handle(uv_timer_init, loop.uv_, this)) {}

Loop::Timer::~Timer() {
    if (timer_ && loop_.timers_.erase(this) > 0) --loop_.suspended_;
}

void Loop::Timer::await_suspend(std::coroutine_handle<> awaiter) {
    awaiter_ = awaiter;
    loop_.timers_.insert(this);
    uv_update_time(loop_.uv_);
    uv_timer_start(timer_.get(), calls<Timer, &Timer::on_due>, static_cast<std::uint64_t>(duration_.count()), 0);
    ++loop_.suspended_;
}

void Loop::Timer::on_due() noexcept {
    loop_.timers_.erase(this);
    timer_.reset();
    loop_.ready_.push_back(awaiter_);
    loop_.on_timer();
}

}  // namespace tutti::detail
