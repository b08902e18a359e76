// Messages as bytes. A frame is "TTI", a byte for the protocol's version, the length of the body in four bytes (lowest
// first), and the body: the MessagePack array [index in `Message`, [fields...]]. After the proofs, the
// frames go through a `Cipher`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/messages.hpp"

namespace tutti::detail {

/// Raise it with any change to messages.hpp.
inline constexpr std::uint8_t protocol_version = 7;

inline constexpr std::size_t largest_body = std::size_t{64} << 20;

/// The limit until the other end has proved the key.
inline constexpr std::size_t largest_unproven_body = 512;

/// One frame. Throws `Errc::invalid_argument` if its body would exceed `largest_body`.
std::string encode(const Message& message);

/// Finds the messages in a stream of bytes, however that is cut up.
class Decoder {
public:
    explicit Decoder(std::size_t limit = largest_body) noexcept : limit_(limit) {}

    void append(std::string_view bytes);

    /// The next message, if all of it is here. Throws `Errc::mismatch` for another version of the protocol, and
    /// `Errc::system` for anything else that is not a message; the stream is of no use after that.
    std::optional<Message> next();

private:
    std::size_t limit_;  ///< Of a body.
    std::string bytes_;
    std::size_t consumed_ = 0;
};

}  // namespace tutti::detail
