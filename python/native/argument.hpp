// Converts the program's arguments. If nanobind did, its errors would quote signatures that the program never sees.
#pragma once

#include <nanobind/stl/optional.h>

#include <concepts>
#include <optional>
#include <string_view>

#include "module.hpp"

namespace tutti::python {

/// A parameter that takes every object. A plain handle refuses None.
using Any = std::optional<nb::handle>;

template <class T>
constexpr const char* description_of() noexcept {
    if (std::same_as<T, bool>) return "a bool";
    if (std::unsigned_integral<T>) return "an int that is not negative";
    if (std::integral<T>) return sizeof(T) == 4 ? "an int of 32 bits" : "an int of 64 bits";
    if (std::floating_point<T>) return "a number";
    return std::convertible_to<T, std::string_view> ? "a str" : "a sequence of ints";
}

/// Raises a `TypeError` unless `given` converts to a `T`.
template <class T>
T argument(nb::handle given, const char* name) {
    T value{};
    if (nb::try_cast(given, value)) return value;
    nb::raise_type_error("%s must be %s, but is %s", name, description_of<T>(), nb::repr(given).c_str());
}

template <class T>
T argument(Any given, const char* name) {
    return argument<T>(given.value_or(nb::handle(Py_None)), name);
}

/// Removes `name` from `keywords`. It is empty if that is missing or None.
template <class T>
std::optional<T> take_keyword(const nb::dict& keywords, const char* name) {
    const nb::object given = keywords.attr("pop")(name, nb::none());
    if (given.is_none()) return std::nullopt;
    return argument<T>(nb::handle(given), name);
}

}  // namespace tutti::python
