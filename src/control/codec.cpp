#include "control/codec.hpp"

#include <boost/endian/conversion.hpp>

#include <array>
#include <utility>

#include "base/text.hpp"
#include "control/serialize.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view magic = "TTI";
constexpr std::size_t length_offset = magic.size() + 1;

}  // namespace

void throw_not_a_message() { throw Error(Errc::system, "received bytes that are not a message of tutti"); }

std::string frame_of(std::string_view body) {
    if (body.size() > largest_body) {
        throw Error(Errc::invalid_argument,
                    fmt::format("a control message of {} bytes exceeds the limit of {}", body.size(), largest_body));
    }
    std::array<unsigned char, frame_header_size> header{magic[0], magic[1], magic[2], protocol_version};
    boost::endian::store_little_u32(&header[length_offset], static_cast<std::uint32_t>(body.size()));
    return std::string(header.begin(), header.end()).append(body);
}

std::string encode(const Message& message) { return frame_of(serialize(message)); }

std::size_t body_size(std::string_view header, std::size_t limit) {
    if (header.size() < frame_header_size || !header.starts_with(magic)) throw_not_a_message();
    if (const auto version = static_cast<std::uint8_t>(header[magic.size()]); version != protocol_version) {
        throw Error(Errc::mismatch,
                    fmt::format("the other end speaks version {} of tutti's protocol, and this end version {}: use "
                                "one release of tutti for the launcher and all ranks",
                                version, protocol_version));
    }
    const auto size = boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(&header[length_offset]));
    if (size > limit) throw_not_a_message();
    return size;
}

void Decoder::append(std::string_view bytes) {
    bytes_.erase(0, std::exchange(consumed_, 0));
    bytes_ += bytes;
}

std::optional<std::string_view> Decoder::next_body() {
    const std::string_view rest = std::string_view(bytes_).substr(consumed_);
    if (!magic.starts_with(rest.substr(0, magic.size()))) throw_not_a_message();
    if (rest.size() < frame_header_size) return std::nullopt;
    const std::size_t size = body_size(rest, limit_);
    if (rest.size() < frame_header_size + size) return std::nullopt;
    consumed_ += frame_header_size + size;
    return rest.substr(frame_header_size, size);
}

std::optional<Message> Decoder::next() {
    const std::optional<std::string_view> body = next_body();
    return body ? std::optional(deserialize<Message>(*body)) : std::nullopt;
}

}  // namespace tutti::detail
