// How exceptions become the status codes of tutti.h.
#pragma once

#include <tutti/tutti.h>
#include <tutti/process_set.hpp>

#include <stdexcept>
#include <string_view>

namespace tutti::detail::c {

/// An argument that the C++ API has no way to be given. Its text follows "tutti_send was given ".
struct Refusal : std::runtime_error {
    using runtime_error::runtime_error;
};

[[noreturn]] void refuse_null(std::string_view parameter);

/// `expected` follows "which is not ".
[[noreturn]] void refuse_number(std::string_view parameter, long long number, std::string_view expected);

template <class T>
T& required(T* pointer, std::string_view parameter) {
    if (pointer == nullptr) refuse_null(parameter);
    return *pointer;
}

/// Makes the exception that is being handled this thread's last error, and returns its status. A `Refusal` also fails
/// `set`, if there is one, so that the other members do not wait for a call that was never made.
tutti_status report(std::string_view function, const ProcessSet* set = nullptr) noexcept;

/// Runs the body of the C function of that name.
template <class Body>
tutti_status guarded(std::string_view function, const Body& body) noexcept {
    try {
        body();
        return TUTTI_OK;
    } catch (...) {
        return report(function);
    }
}

}  // namespace tutti::detail::c
