// The one encoding of the control plane: for the messages of ranks, coordinators and launchers, and for what ranks
// tell each other at start-up. It is the encoding of tutti/value.hpp, so reading trusts no length, and takes time and
// memory in proportion to the bytes that have come. No type nests itself, so the input cannot deepen the recursion.
#pragma once

#include <tutti/error.hpp>
#include <tutti/value.hpp>

#include <boost/mp11/algorithm.hpp>
#include <boost/pfr/core.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "control/codec.hpp"

namespace tutti {

/// Outside `detail`, only the namespace of the argument can supply `mark_internal`.
template <class T>
concept InternalStruct =
    std::is_aggregate_v<T> && !std::ranges::range<T> && requires(T& value) { mark_internal(value); };

}  // namespace tutti

namespace tutti::detail {

void mark_internal(const auto& value);

/// A struct of this namespace is its fields, in the order of their declarations.
template <InternalStruct Struct>
void tutti_serialize(auto& archive, Struct& value) {
    std::apply(archive, boost::pfr::structure_tie(value));
}

/// A variant is a byte for the index of its alternative, and then that alternative.
template <class... Kinds>
void tutti_serialize(auto& archive, std::variant<Kinds...>& value) {
    auto kind = static_cast<std::uint8_t>(value.index());
    archive(kind);
    if (kind >= sizeof...(Kinds)) throw_not_a_message();
    boost::mp11::mp_with_index<sizeof...(Kinds)>(kind, [&]<class Index>(Index) {
        if (value.index() != Index::value) value.template emplace<Index::value>();
        archive(std::get<Index::value>(value));
    });
}

template <class T>
std::string serialize(const T& value) {
    ValueEncoder encoder;
    encoder(value);
    return {reinterpret_cast<const char*>(encoder.bytes.data()), encoder.bytes.size()};
}

/// Throws `Errc::system` unless `bytes` are exactly one `T`.
template <class T>
T deserialize(std::string_view bytes) try {
    return ValueDecoder::decode<T>(std::as_bytes(std::span(bytes)), -1);
} catch (const Error&) {
    throw_not_a_message();
}

}  // namespace tutti::detail
