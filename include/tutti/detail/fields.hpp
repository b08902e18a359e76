// Looks at the first fields of a plain struct, by trying what it can be initialised with. An array counts as its
// elements. The fields of a class with constructors or private members cannot be seen.
#pragma once

#include <tutti/detail/language.hpp>

#include <cstddef>
#include <type_traits>
#include <utility>

namespace tutti::detail {

/// Each costs compile time.
inline constexpr std::size_t most_fields_seen = 64;

struct AnyField {
    template <class Field>
    operator Field() const;  // NOLINT(google-explicit-constructor)
};

/// Only a constructor that takes anything at all takes this.
struct NoField {};

template <std::size_t, class T>
using Repeated = T;

template <class T, class Probe, std::size_t... before>
consteval bool takes_after(std::index_sequence<before...> /*fields*/) {
    return requires { T{Repeated<before, AnyField>{}..., std::declval<Probe>()}; };
}

/// Whether the field with this index can be initialised with a `Probe`.
template <class T, std::size_t index, class Probe>
concept FieldTakes = takes_after<T, Probe>(std::make_index_sequence<index>());

template <class T, std::size_t known = 0>
consteval std::size_t visible_fields() {
    if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T> && known < most_fields_seen) {
        if constexpr (FieldTakes<T, known, AnyField>) return visible_fields<T, known + 1>();
    }
    return known;
}

/// Whether some visible field is of a type to which a `Probe` converts.
template <class T, class Probe>
consteval bool has_field_for() {
    return []<std::size_t... index>(std::index_sequence<index...>) {
        return ((FieldTakes<T, index, Probe> && !FieldTakes<T, index, NoField>) || ...);
    }(std::make_index_sequence<visible_fields<T>()>());
}

}  // namespace tutti::detail
