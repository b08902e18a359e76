// Passing the GIL between Python and tutti.
//
// Python ends a thread that asks for the GIL once the interpreter is shutting down, by an unwinding that C++ would turn
// into an abort. Such a thread sleeps here instead, until the process has exited.
#pragma once

#include <unistd.h>

#include <chrono>
#include <exception>
#include <functional>

#include "module.hpp"

namespace tutti::python {

/// The longest that a thread waits before it lets Python's signal handlers run.
constexpr std::chrono::milliseconds signal_period{40};

/// For whatever may run Python code or take the GIL. It cannot catch that unwinding, since it may be inside a handler.
template <class Function>
void sleep_if_python_ends_thread(const Function& function) {
    struct Guard {
        ~Guard() {
            while (!has_returned && std::uncaught_exceptions() == exceptions) ::pause();
        }

        int exceptions = std::uncaught_exceptions();
        bool has_returned = false;
    } guard;
    function();
    guard.has_returned = true;
}

/// Lets other threads run Python for as long as it exists.
class WithoutGil {
public:
    WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
    WithoutGil(const WithoutGil&) = delete;
    WithoutGil& operator=(const WithoutGil&) = delete;
    ~WithoutGil();

private:
    PyThreadState* state_;
};

/// Calls `function`, which must not throw, with the GIL and from any thread. Once
/// the interpreter is shutting down, it does nothing.
void with_gil(const std::function<void()>& function);

/// Runs Python's signal handlers, and throws what they raise.
void handle_signals();

/// Calls a `function` that blocks and has no time limit, without the GIL. If a signal handler raises an exception
/// meanwhile, this throws it, and `function` goes on in the background.
void call_interruptibly(std::function<void()> function);

}  // namespace tutti::python
