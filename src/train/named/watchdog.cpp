#include "train/named/watchdog.hpp"

#include <pthread.h>

#include <system_error>
#include <utility>

#include "base/signal_block.hpp"
#include "base/text.hpp"

namespace tutti::detail::named {

std::thread start_thread(const char* name, std::function<void()> body) {
    const SignalBlock block;
    try {
        std::thread thread(std::move(body));
        pthread_setname_np(thread.native_handle(), name);
        return thread;
    } catch (const std::system_error& error) {
        throw Error(Errc::system, fmt::format("named collectives cannot start a thread: {}", error.what()));
    }
}

Watchdog::Watchdog(std::function<Clock::time_point()> check_deadlines)
    : check_(std::move(check_deadlines)), thread_(start_thread("tutti-watchdog", [this] { run(); })) {}

Watchdog::~Watchdog() {
    {
        const std::scoped_lock hold(mutex_);
        is_stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
}

void Watchdog::wake_by(Clock::time_point time) {
    const std::scoped_lock hold(mutex_);
    if (time >= next_) return;
    next_ = time;
    changed_.notify_one();
}

void Watchdog::run() {
    for (std::unique_lock hold(mutex_); !is_stopping_;) {
        if (next_ == Clock::time_point::max()) {
            changed_.wait(hold);
        } else if (const Clock::time_point next = next_; Clock::now() < next) {
            changed_.wait_until(hold, next);
        } else {
            next_ = Clock::time_point::max();
            hold.unlock();
            const Clock::time_point again = check_();
            hold.lock();
            next_ = std::min(next_, again);
        }
    }
}

}  // namespace tutti::detail::named
