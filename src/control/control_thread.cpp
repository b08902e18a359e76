#include "control/control_thread.hpp"

#include <pthread.h>

#include "base/log.hpp"
#include "base/signal_block.hpp"

namespace tutti::detail {

void ControlThread::start(const char* name, std::function<void(std::exception_ptr)> on_error) {
    const SignalBlock block;
    thread_ = std::thread([this, name, on_error = std::move(on_error), identity = LogScope::current()] {
        pthread_setname_np(pthread_self(), name);
        const LogScope scope(identity);
        try {
            context_.run();
            if (is_interrupted_) on_error(nullptr);
        } catch (const std::exception&) {
            on_error(std::current_exception());
        }
    });
}

void ControlThread::interrupt() noexcept {
    is_interrupted_ = true;
    context_.stop();
}

void ControlThread::stop() noexcept {
    if (!thread_.joinable()) return;
    context_.stop();
    thread_.join();
    context_.restart();
}

}  // namespace tutti::detail
