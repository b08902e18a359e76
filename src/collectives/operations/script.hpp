#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "collectives/operations/procedure.hpp"

namespace tutti::detail {

/// A procedure that is written as a coroutine. `co_yield arguments` returns when the pass is done, and `co_yield
/// Pause{}` when the rank's other operations have had a turn. It begins after its call has returned, so it must own its
/// arguments, or they must outlive the operation.
class Script final : public Procedure {
public:
    struct Pause {};

    struct promise_type {
        Script get_return_object() noexcept { return Script(Handle::from_promise(*this)); }
        std::suspend_always initial_suspend() noexcept { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() noexcept {}
        void unhandled_exception() noexcept { error = std::current_exception(); }

        std::suspend_always yield_value(Pause /*pause*/) noexcept { return {}; }
        std::suspend_always yield_value(const CollectiveArguments& yielded) noexcept {
            arguments = yielded;
            return {};
        }

        std::optional<CollectiveArguments> arguments;
        std::exception_ptr error;
    };

    Script(Script&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}

    ~Script() override {
        if (handle_) handle_.destroy();
    }

    bool work() override {
        handle_.resume();
        if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
        return !handle_.done() && !handle_.promise().arguments;
    }

    std::optional<CollectiveArguments> next() override {
        return std::exchange(handle_.promise().arguments, std::nullopt);
    }

private:
    using Handle = std::coroutine_handle<promise_type>;

    explicit Script(Handle handle) noexcept : handle_(handle) {}

    Handle handle_;
};

}  // namespace tutti::detail
