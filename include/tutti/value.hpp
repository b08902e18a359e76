// The types that `broadcast_value` and `allgather_value` carry.
//
// A type of your own that is not trivially copyable needs a default constructor and one function, found by
// argument-dependent look-up, which serves for both writing and reading:
//
//     void tutti_serialize(auto& archive, Checkpoint& value) { archive(value.path, value.step, value.losses); }
#pragma once

#include <tutti/buffer.hpp>
#include <tutti/detail/fields.hpp>
#include <tutti/detail/standard.hpp>
#include <tutti/element.hpp>
#include <tutti/error.hpp>

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace tutti {

namespace detail {

class ValueEncoder;

template <class T>
concept Customised = requires(ValueEncoder& archive, T& value) { tutti_serialize(archive, value); };

template <class T>
concept OptionalLike = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept Container = std::ranges::sized_range<T> && !std::ranges::view<T> &&
                    requires(T& all, std::ranges::range_value_t<T> one) { all.insert(all.end(), std::move(one)); };

template <class T>
concept Array =
    std::ranges::range<T> && std::same_as<T, std::array<std::ranges::range_value_t<T>, std::tuple_size<T>::value>>;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; } && !std::ranges::range<T>;

/// Trivially copyable types that are pointers in disguise.
template <class T>
concept Refers = std::input_or_output_iterator<T> || !std::same_as<T, std::unwrap_reference_t<T>> ||
                 std::same_as<T, std::initializer_list<typename T::value_type>> || Input<T>;

template <class T>
consteval bool holds_address();

struct AddressField {
    template <class Field>
        requires(holds_address<Field>())
    operator Field() const;  // NOLINT(google-explicit-constructor)
};

/// Whether a trivially copyable type is a pointer or a view, or a struct with one among its visible fields.
template <class T>
consteval bool holds_address() {
    if constexpr (std::is_aggregate_v<T>) {
        return has_field_for<T, AddressField>();
    } else if constexpr (OptionalLike<T>) {
        return holds_address<typename T::value_type>();
    } else {
        return std::is_pointer_v<T> || std::is_member_pointer_v<T> || std::ranges::view<T> ||
               std::input_or_output_iterator<T> || !std::same_as<T, std::unwrap_reference_t<T>>;
    }
}

enum class Encoding : std::uint8_t { none, custom, optional, container, array, tuple, bytes };

/// A map's item has a const key, which cannot be read into.
template <class T>
struct Writable : std::type_identity<T> {};
template <class Key, class Mapped>
struct Writable<std::pair<const Key, Mapped>> : std::type_identity<std::pair<Key, Mapped>> {};

template <class T>
using ItemOf = typename Writable<std::ranges::range_value_t<T>>::type;

template <class T>
consteval Encoding encoding_of() {
    using enum Encoding;
    if constexpr (std::is_reference_v<T> || std::is_array_v<T>) {  // NOLINT(bugprone-branch-clone)
        return none;
    } else if constexpr (Customised<T>) {
        return std::default_initializable<T> ? custom : none;
    } else if constexpr (OptionalLike<T>) {
        return encoding_of<typename T::value_type>() == none ? none : optional;
    } else if constexpr (Container<T>) {
        return encoding_of<ItemOf<T>>() == none ? none : container;
    } else if constexpr (Array<T>) {
        const Encoding item = encoding_of<ItemOf<T>>();
        return item == none || item == bytes ? item : array;
    } else if constexpr (TupleLike<T>) {
        return []<std::size_t... index>(std::index_sequence<index...>) {
            return ((encoding_of<std::tuple_element_t<index, T>>() != none) && ...) ? tuple : none;
        }(std::make_index_sequence<std::tuple_size_v<T>>());
    } else if constexpr (Element<T> && !Refers<T>) {
        return holds_address<T>() ? none : bytes;
    } else {
        return none;
    }
}

/// A container that can be copied in one piece.
template <class T>
concept Flat = std::ranges::contiguous_range<T> && encoding_of<ItemOf<T>>() == Encoding::bytes &&
               std::default_initializable<ItemOf<T>> && requires(T& all) { all.resize(1); };

template <class T>
std::string describe_bytes();

TUTTI_API std::string describe_struct(std::size_t size, const std::vector<std::string>& fields);

/// Initialises a field with zeros, and notes its type.
struct DescribedField {
    template <class Field>
    operator Field() const {  // NOLINT(google-explicit-constructor)
        types.push_back(describe_bytes<Field>());
        if constexpr (std::is_trivially_copyable_v<Field>) {
            return std::bit_cast<Field>(std::array<std::byte, sizeof(Field)>{});
        } else {
            return Field{};
        }
    }

    std::vector<std::string>& types;
};

/// "float32", or for a struct "16-byte{int32*2,float64}".
template <class T>
std::string describe_bytes() {
    if constexpr (Number<T>) return std::string(name_of(element_type_of<T>));
    std::vector<std::string> types;
    [&]<std::size_t... index>(std::index_sequence<index...>) {
        if constexpr (sizeof...(index) > 0) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wconversion"
            [[maybe_unused]] const T sample{Repeated<index, DescribedField>{types}...};
#pragma GCC diagnostic pop
        }
    }(std::make_index_sequence<visible_fields<T>()>());
    return describe_struct(sizeof(T), types);
}

/// What members compare, so that one does not read as a `T` what another wrote as something else.
template <class T>
std::string describe() {
    constexpr Encoding encoding = encoding_of<T>();
    if constexpr (encoding == Encoding::custom) {
        return "custom";
    } else if constexpr (encoding == Encoding::optional) {
        return "optional<" + describe<typename T::value_type>() + ">";
    } else if constexpr (encoding == Encoding::container) {
        return "list<" + describe<ItemOf<T>>() + ">";
    } else if constexpr (Array<T>) {
        return describe<ItemOf<T>>() + "[" + std::to_string(std::tuple_size_v<T>) + "]";
    } else if constexpr (encoding == Encoding::tuple) {
        return []<std::size_t... index>(std::index_sequence<index...>) {
            std::string text = "tuple<";
            (text.append(index > 0 ? "," : "").append(describe<std::tuple_element_t<index, T>>()), ...);
            return text + ">";
        }(std::make_index_sequence<std::tuple_size_v<T>>());
    } else {
        return describe_bytes<T>();
    }
}

class ValueEncoder {
public:
    template <class... Ts>
    void operator()(const Ts&... values) {
        (put(values), ...);
    }

    TUTTI_API View view() const noexcept;

    std::vector<std::byte> bytes;

private:
    template <class T>
    void put(const T& value) {
        constexpr Encoding encoding = encoding_of<T>();
        static_assert(encoding != Encoding::none, "tutti cannot send this type: see tutti/value.hpp");
        if constexpr (encoding == Encoding::custom) {
            tutti_serialize(*this, const_cast<T&>(value));
        } else if constexpr (encoding == Encoding::optional) {
            put(value.has_value());
            if (value) put(*value);
        } else if constexpr (encoding == Encoding::container) {
            put(std::uint64_t{std::ranges::size(value)});
            put_items(value);
        } else if constexpr (encoding == Encoding::array) {
            put_items(value);
        } else if constexpr (encoding == Encoding::tuple) {
            std::apply([this](const auto&... parts) { (*this)(parts...); }, value);
        } else {
            append(&value, sizeof value);
        }
    }

    template <class T>
    void put_items(const T& items) {
        if constexpr (Flat<T>) {
            append(items.data(), items.size() * sizeof(ItemOf<T>));
        } else {
            for (const std::ranges::range_value_t<T>& item : items) {
                const std::size_t before = bytes.size();
                if constexpr (std::same_as<ItemOf<T>, std::ranges::range_value_t<T>>) {
                    put(item);
                } else {
                    (*this)(item.first, item.second);
                }
                if (bytes.size() == before) put(std::byte{});  // so that the bytes bound the number of items
            }
        }
    }

    TUTTI_API void append(const void* data, std::size_t size);
};

/// Reads what a `ValueEncoder` wrote, and trusts none of it.
class ValueDecoder {
public:
    /// `sender` is a world rank. Throws `Errc::invalid_argument` unless `bytes` are exactly one `T`.
    template <class T>
    static T decode(std::span<const std::byte> bytes, int sender) {
        ValueDecoder decoder(bytes, sender);
        T value = decoder.get<T>();
        if (!decoder.rest_.empty()) decoder.refuse("leaves bytes unread");
        return value;
    }

    template <class... Ts>
    void operator()(Ts&... values) {
        ((values = get<Ts>()), ...);
    }

private:
    ValueDecoder(std::span<const std::byte> bytes, int sender) noexcept : rest_(bytes), sender_(sender) {}

    template <class T>
    T get() {
        constexpr Encoding encoding = encoding_of<T>();
        if constexpr (encoding == Encoding::custom) {
            T value{};
            tutti_serialize(*this, value);
            return value;
        } else if constexpr (encoding == Encoding::optional) {
            return get<bool>() ? T(get<typename T::value_type>()) : T();
        } else if constexpr (encoding == Encoding::container) {
            return get_container<T>();
        } else if constexpr (encoding == Encoding::array) {
            T items{};
            for (auto& item : items) item = get_item<T>();
            return items;
        } else if constexpr (encoding == Encoding::tuple) {
            return [this]<std::size_t... index>(std::index_sequence<index...>) {
                return T{this->template get<std::tuple_element_t<index, T>>()...};
            }(std::make_index_sequence<std::tuple_size_v<T>>());
        } else if constexpr (std::same_as<T, bool>) {
            return *take(1, 1) != std::byte{};
        } else {
            std::array<std::byte, sizeof(T)> copy;
            std::memcpy(copy.data(), take(1, sizeof(T)), sizeof(T));
            return std::bit_cast<T>(copy);
        }
    }

    template <class T>
    T get_container() {
        const auto count = get<std::uint64_t>();
        T items;
        if constexpr (Flat<T>) {
            const std::byte* data = take(count, sizeof(ItemOf<T>));
            items.resize(count);
            if (count > 0) std::memcpy(items.data(), data, count * sizeof(ItemOf<T>));
        } else {
            for (std::uint64_t index = 0; index < count; ++index) items.insert(items.end(), get_item<T>());
        }
        return items;
    }

    template <class T>
    ItemOf<T> get_item() {
        const std::size_t before = rest_.size();
        auto item = get<ItemOf<T>>();
        if (rest_.size() == before) take(1, 1);
        return item;
    }

    TUTTI_API const std::byte* take(std::uint64_t count, std::size_t size);
    [[noreturn]] TUTTI_API void refuse(const char* problem) const;

    std::span<const std::byte> rest_;
    int sender_;
};

/// A compiler shows this name.
template <class T>
inline constexpr bool is_plain_data_or_a_container_or_has_tutti_serialize = encoding_of<T>() != Encoding::none;

}  // namespace detail

/// A trivially copyable type that is no built-in array, and neither is nor visibly holds a pointer, iterator or view; a
/// type with `tutti_serialize`; or a standard string, container, optional, pair, tuple or array of `Value`s.
template <class T>
concept Value = detail::is_plain_data_or_a_container_or_has_tutti_serialize<T>;

}  // namespace tutti
