#include "control/codec.hpp"

#include <nlohmann/json.hpp>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include "base/text.hpp"
#include "control/msgpack.hpp"

namespace tutti::detail {

namespace {

using Json = nlohmann::json;

constexpr std::string_view magic = "TTI";
constexpr std::size_t length_offset = magic.size() + 1;
constexpr std::size_t length_size = 4;
constexpr std::size_t header_size = length_offset + length_size;

template <class T, class Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

// The fields of each structure, in their order on the wire.
auto fields(Is<CallRecord> auto& x) { return std::tie(x.sequence, x.digest, x.operation, x.name, x.fields, x.place); }
auto fields(Is<SetRecord> auto& x) { return std::tie(x.set, x.members, x.begun, x.calls); }
auto fields(Is<OrderedCall> auto& x) { return std::tie(x.place, x.sequence, x.uses_device, x.title); }
auto fields(Is<SetOrder> auto& x) { return std::tie(x.set, x.begun, x.members, x.calls); }
auto fields(Is<Order> auto& x) { return std::tie(x.sets); }
auto fields(Is<Fault> auto& x) { return std::tie(x.code, x.message, x.ranks); }
auto fields(Is<Challenge> auto& x) { return std::tie(x.challenge, x.job); }
auto fields(Is<Proof> auto& x) { return std::tie(x.challenge, x.proof); }
auto fields(Is<Join> auto& x) { return std::tie(x.rank, x.size, x.liveness, x.startup_timeout, x.offer); }
auto fields(Is<Offer> auto& x) { return std::tie(x.offer); }
auto fields(Is<Heartbeat> auto&) { return std::tie(); }
auto fields(Is<Waiting> auto& x) { return std::tie(x.set, x.members, x.sequence); }
auto fields(Is<Answer> auto& x) { return std::tie(x.inquiry, x.record); }
auto fields(Is<Leave> auto& x) { return std::tie(x.sets, x.exception, x.arrivals); }
auto fields(Is<Failed> auto& x) { return std::tie(x.set, x.members, x.horizon, x.fault); }
auto fields(Is<Offers> auto& x) { return std::tie(x.offers, x.spare); }
auto fields(Is<Introduction> auto& x) { return std::tie(x.rank, x.offers); }
auto fields(Is<Ready> auto&) { return std::tie(); }
auto fields(Is<Cut> auto& x) { return std::tie(x.peer); }
auto fields(Is<Reconfigure> auto& x) {
    return std::tie(x.set, x.successor, x.members, x.sequence, x.title, x.fault, x.admits, x.at_least, x.digest,
                    x.options);
}
auto fields(Is<Withdraw> auto& x) { return std::tie(x.successor, x.fault); }
auto fields(Is<Remind> auto& x) { return std::tie(x.set, x.successor); }
auto fields(Is<StatusQuery> auto& x) { return std::tie(x.ranks); }
auto fields(Is<PeerStatus> auto& x) { return std::tie(x.rank, x.text, x.dropped); }
auto fields(Is<Reconfigured> auto& x) {
    return std::tie(x.successor, x.members, x.newcomers, x.options, x.introductions, x.fault);
}
auto fields(Is<Refused> auto& x) { return std::tie(x.fault); }
auto fields(Is<Inquire> auto& x) { return std::tie(x.inquiry, x.set, x.sequence, x.history); }
auto fields(Is<Absent> auto& x) { return std::tie(x.set, x.sequence, x.ranks); }
auto fields(Is<Gone> auto& x) { return std::tie(x.rank, x.left, x.reason, x.begun); }
auto fields(Is<Farewell> auto& x) { return std::tie(x.arrivals); }
auto fields(Is<TraceQuery> auto& x) { return std::tie(x.asked, x.rank, x.path); }
auto fields(Is<TraceEvents> auto& x) { return std::tie(x.text); }
auto fields(Is<TraceAnswer> auto& x) { return std::tie(x.asked, x.time, x.origin, x.run, x.fault); }
auto fields(auto& x)
    requires requires { x.second; }
{
    return std::tie(x.first, x.second);
}

template <class T>
concept Structure = requires(T& value) { fields(value); };

template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

void expect(bool well_formed) {
    if (!well_formed) throw Error(Errc::system, "received bytes that are not a message of tutti");
}

template <class T>
Json pack(const T& value) {
    if constexpr (Structure<T>) {
        Json::array_t items;  // an initializer list would copy them
        items.reserve(std::tuple_size_v<decltype(fields(value))>);
        std::apply([&](const auto&... field) { (items.push_back(pack(field)), ...); }, fields(value));
        return items;
    } else if constexpr (List<T>) {
        Json::array_t items;
        items.reserve(value.size());
        for (const auto& item : value) items.push_back(pack(item));
        return items;
    } else if constexpr (Is<T, std::chrono::milliseconds>) {
        return value.count();
    } else {
        return value;
    }
}

template <std::integral T>
T unpack_integer(const Json& json) {
    expect(json.is_number_integer());
    expect(json.is_number_unsigned() ? std::in_range<T>(json.get<std::uint64_t>())
                                     : std::in_range<T>(json.get<std::int64_t>()));
    return json.get<T>();
}

template <class T>
void unpack(const Json& json, T& value) {
    if constexpr (Structure<T>) {
        expect(json.is_array() && json.size() == std::tuple_size_v<decltype(fields(value))>);
        auto item = json.begin();
        std::apply([&](auto&... field) { (unpack(*item++, field), ...); }, fields(value));
    } else if constexpr (List<T>) {
        expect(json.is_array());
        for (const Json& item : json) unpack(item, value.emplace_back());
    } else if constexpr (Is<T, std::string>) {
        expect(json.is_string());
        json.get_to(value);
    } else if constexpr (Is<T, bool>) {
        expect(json.is_boolean());
        json.get_to(value);
    } else if constexpr (Is<T, std::chrono::milliseconds>) {
        value = T(unpack_integer<typename T::rep>(json));
    } else if constexpr (std::is_enum_v<T>) {
        value = static_cast<T>(unpack_integer<std::underlying_type_t<T>>(json));
    } else {
        value = unpack_integer<T>(json);
    }
}

template <std::size_t index = 0>
Message unpack_message(std::size_t kind, const Json& json) {
    if constexpr (index + 1 < std::variant_size_v<Message>) {
        if (kind != index) return unpack_message<index + 1>(kind, json);
    }
    expect(kind == index);
    std::variant_alternative_t<index, Message> message;
    unpack(json, message);
    return message;
}

/// The text of a body that is one long `TraceEvents`. The parser would take it a byte at a time, and twice, which for a
/// job with small operations costs as much as the job.
std::optional<std::string_view> long_trace_text(std::string_view body) {
    const std::string start{'\x92', static_cast<char>(Message(TraceEvents{}).index()), '\x91'};
    if (!body.starts_with(start)) return std::nullopt;
    body.remove_prefix(start.size());
    const std::size_t digits = body.starts_with('\xda') ? 2 : body.starts_with('\xdb') ? 4 : 0;
    if (digits == 0 || body.size() <= digits) return std::nullopt;
    std::size_t length = 0;
    for (const char digit : body.substr(1, digits)) length = length << 8 | static_cast<std::uint8_t>(digit);
    body.remove_prefix(1 + digits);
    expect(length == body.size());
    return body;
}

Message decode(std::string_view body) {
    if (const auto text = long_trace_text(body)) return TraceEvents{std::string(*text)};
    const Json json = read_msgpack(body).value_or(nullptr);
    expect(json.is_array() && json.size() == 2);
    return unpack_message(unpack_integer<std::size_t>(json[0]), json[1]);
}

}  // namespace

std::string encode(const Message& message) {
    std::string frame(magic);
    frame += static_cast<char>(protocol_version);
    frame.resize(header_size);
    Json content = std::visit([](const auto& alternative) { return pack(alternative); }, message);
    Json::to_msgpack(Json::array({message.index(), std::move(content)}), frame);

    const std::size_t length = frame.size() - header_size;
    if (length > largest_body) {
        throw Error(Errc::invalid_argument,
                    fmt::format("a control message of {} bytes exceeds the limit of {}", length, largest_body));
    }
    for (std::size_t byte = 0; byte < length_size; ++byte) {
        frame[length_offset + byte] = static_cast<char>(length >> (8 * byte));
    }
    return frame;
}

void Decoder::append(std::string_view bytes) {
    bytes_.erase(0, std::exchange(consumed_, 0));
    bytes_ += bytes;
}

std::optional<Message> Decoder::next() {
    const std::string_view rest = std::string_view(bytes_).substr(consumed_);
    expect(magic.starts_with(rest.substr(0, magic.size())));
    if (rest.size() < header_size) return std::nullopt;

    if (const auto version = static_cast<std::uint8_t>(rest[magic.size()]); version != protocol_version) {
        throw Error(Errc::mismatch,
                    fmt::format("the other end speaks version {} of tutti's protocol, and this end version {}: use "
                                "one release of tutti for the launcher and all ranks",
                                version, protocol_version));
    }
    std::size_t length = 0;
    for (std::size_t byte = 0; byte < length_size; ++byte) {
        length |= std::size_t{static_cast<std::uint8_t>(rest[length_offset + byte])} << (8 * byte);
    }
    expect(length <= limit_);
    if (rest.size() < header_size + length) return std::nullopt;

    consumed_ += header_size + length;
    return decode(rest.substr(header_size, length));
}

}  // namespace tutti::detail
