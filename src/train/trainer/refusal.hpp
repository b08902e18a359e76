#pragma once

#include <tutti/error.hpp>

#include "base/text.hpp"

namespace tutti::train::detail {

using tutti::detail::quote;

template <class... Arguments>
[[noreturn]] void refuse_use(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    throw Error(Errc::invalid_argument, fmt::format(text, std::forward<Arguments>(arguments)...));
}

}  // namespace tutti::train::detail
