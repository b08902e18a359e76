// The process's pool of threads, for work that may block for any time. No job waits for another: it gets an idle
// thread, or else a new one. The threads block all signals, and end when they have been idle for a second. Nothing
// joins them, so `exit` waits for no job. A forked child starts with an empty pool.
#pragma once

#include <tutti/detail/work.hpp>

#include <memory>
#include <utility>

namespace tutti::detail {

/// Runs `job`, which must not throw, and destroys it on the same thread. That thread has `name`, a literal, meanwhile.
/// Any locks may be held. Throws `Errc::system` if no thread can be started.
void run_in_pool(const char* name, std::unique_ptr<Work> job);

template <class Function>
void call_in_pool(const char* name, Function function) {
    struct Holder final : Work {
        explicit Holder(Function&& held) : function(std::move(held)) {}
        void run() override { function(); }
        Function function;
    };
    run_in_pool(name, std::make_unique<Holder>(std::move(function)));
}

}  // namespace tutti::detail
