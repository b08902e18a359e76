#pragma once

#include <boost/asio/io_context.hpp>

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

namespace tutti::detail {

/// A thread that runs sockets of the control plane inside a rank. It takes no signals. A forked child must not destroy
/// it.
class ControlThread {
public:
    ControlThread() = default;
    ControlThread(const ControlThread&) = delete;
    ControlThread& operator=(const ControlThread&) = delete;
    ~ControlThread() { stop(); }

    boost::asio::io_context& context() noexcept { return context_; }

    /// The thread ends when the context has no work left, or after `on_error` if a handler throws. `on_error` must not
    /// throw.
    void start(const char* name, std::function<void(std::exception_ptr)> on_error);

    /// Makes the thread end as if a handler had thrown, with a null error. Any thread may call it. It needs no memory.
    void interrupt() noexcept;

    /// Afterwards the caller may run the context itself.
    void stop() noexcept;

private:
    boost::asio::io_context context_;
    std::atomic<bool> is_interrupted_ = false;
    std::thread thread_;
};

}  // namespace tutti::detail
