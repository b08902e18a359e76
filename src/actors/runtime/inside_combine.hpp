// The program's combine runs under an engine lock, so a call into tutti from there throws. These functions serve the
// calls that cannot throw, such as destructors.
#pragma once

#include <exception>
#include <functional>
#include <string_view>
#include <utility>

#include "base/log.hpp"
#include "collectives/kernels/combiner.hpp"

namespace tutti::detail {

void call_on_callback_thread(std::function<void()> action);

/// Calls `action`, which takes an engine lock and does not throw. Inside a combine it leaves that to a callback thread.
template <class Action>
void now_or_after_combine(Action action) noexcept try {
    if (!is_in_combine()) return action();
    call_on_callback_thread(std::move(action));
} catch (const std::exception& error) {
    log_error(error.what());
}

/// For what can neither fail nor be put off. `deed` follows "a combine has ".
void abort_if_inside_combine(std::string_view deed) noexcept;

}  // namespace tutti::detail
