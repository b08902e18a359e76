// The program's combine runs under an engine lock, so a call into tutti from there throws. These functions serve the
// calls that cannot throw, such as destructors.
#pragma once

#include <functional>
#include <string_view>

namespace tutti::detail {

/// Calls `action`, which takes an engine lock. Inside a combine it leaves that to a callback thread.
void now_or_after_combine(std::function<void()> action) noexcept;

/// For what can neither fail nor be put off. `deed` follows "a combine has ".
void abort_if_inside_combine(std::string_view deed) noexcept;

}  // namespace tutti::detail
