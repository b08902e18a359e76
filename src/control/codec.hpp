// Finds messages in a stream of bytes. A frame is "TTI", a byte for the protocol's version, the length of the body in
// four bytes (lowest first), and the body, which serialize.hpp describes. After the proofs, frames go through a
// `Cipher`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/messages.hpp"

namespace tutti::detail {

/// Raise it with any change to the messages of ranks, of launchers, or to `PeerInfo`.
inline constexpr std::uint8_t protocol_version = 12;

inline constexpr std::size_t frame_header_size = 8;
inline constexpr std::size_t largest_body = std::size_t{64} << 20;

/// The limit until the other end has proved the key.
inline constexpr std::size_t largest_unproven_body = 512;

[[noreturn]] void throw_not_a_message();

/// Throws `Errc::invalid_argument` if `body` exceeds `largest_body`.
std::string frame_of(std::string_view body);

/// The frame of `message`.
std::string encode(const Message& message);

/// The length that a frame's header gives. Throws `Errc::mismatch` for another version of the protocol, and
/// `Errc::system` for a length above `limit` or for anything that is not a header.
std::size_t body_size(std::string_view header, std::size_t limit = largest_body);

/// Finds the frames in a stream of bytes, however that is cut up.
class Decoder {
public:
    explicit Decoder(std::size_t limit = largest_body) noexcept : limit_(limit) {}

    void append(std::string_view bytes);

    /// The next frame's body, if all of it is here. It is valid until the next `append`. Throws as `body_size` does,
    /// and the stream is of no use after that.
    std::optional<std::string_view> next_body();

    /// The same, for a stream of `Message`s. Throws `Errc::system` for a body that is not one.
    std::optional<Message> next();

private:
    std::size_t limit_;  ///< Of a body.
    std::string bytes_;
    std::size_t consumed_ = 0;
};

}  // namespace tutti::detail
