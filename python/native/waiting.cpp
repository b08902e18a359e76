#include "waiting.hpp"

#include <unistd.h>

#include <future>
#include <thread>
#include <utility>

namespace tutti::python {

WithoutGil::~WithoutGil() {
    sleep_if_python_ends_thread([&] { PyEval_RestoreThread(state_); });
}

void with_gil(const std::function<void()>& function) {
    if (Py_IsInitialized() == 0) return;
    sleep_if_python_ends_thread([&] {
        const PyGILState_STATE state = PyGILState_Ensure();
        function();
        PyGILState_Release(state);
    });
}

void handle_signals() {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void call_interruptibly(std::function<void()> function) {
    if (::gettid() != ::getpid()) {  // Python handles signals only on the main thread
        const WithoutGil released;
        return function();
    }
    std::packaged_task<void()> task(std::move(function));
    std::future<void> outcome = task.get_future();
    std::thread(std::move(task)).detach();
    const auto has_ended = [&] {
        const WithoutGil released;
        return outcome.wait_for(signal_period) == std::future_status::ready;
    };
    while (!has_ended()) handle_signals();
    outcome.get();
}

}  // namespace tutti::python
