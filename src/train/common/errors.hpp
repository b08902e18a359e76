#pragma once

#include <tutti/error.hpp>

#include <exception>

#include "base/out_of_memory.hpp"
#include "base/text.hpp"

namespace tutti::train::detail {

using tutti::detail::quote;

template <class... Arguments>
[[noreturn]] void throw_invalid(fmt::format_string<Arguments...> text, Arguments&&... arguments) {
    throw Error(Errc::invalid_argument, fmt::format(text, std::forward<Arguments>(arguments)...));
}

/// An exception that is not an `Error` becomes `Errc::system`.
inline Error as_error(const std::exception_ptr& exception) try {
    std::rethrow_exception(exception);
} catch (const Error& error) {
    return error;
} catch (const std::bad_alloc&) {
    return as_error(tutti::detail::out_of_memory_error());
} catch (const std::exception& error) {
    return {Errc::system, error.what()};
} catch (...) {
    return {Errc::system, "an exception of unknown type"};
}

}  // namespace tutti::train::detail
