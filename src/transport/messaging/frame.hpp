// What the headers of frames mean to the matcher and the messenger.
#pragma once

#include <cstdint>
#include <cstring>

#include "transport/messaging/transfer.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

enum class FrameType : std::uint32_t {
    // The matcher's. The first two carry a transfer's bytes, and `credit` has no payload. The payloads of the others
    // begin with the request's id.
    eager,
    granted,
    credit,
    request,
    cross_memory,
    mapped,
    remote,
    grant,
    done,

    // The messenger's. Each comment says what the envelope's `sequence` and `step` hold, and then what the payload is.
    message,         ///< The tag and the size. The first bytes.
    announcement,    ///< The tag. An `Announcement`.
    offer,           ///< The tag. A `CrossMemoryRange`.
    acceptance,      ///< The message's number, and an `Acceptance`.
    announced_data,  ///< The message's number, and its charge. The first bytes.
    more_data,       ///< The next bytes of the message whose first bytes came last.
    message_credit,  ///< `step` is the amount.
    value_type,      ///< The description of a type, before the first value of that type.
};

struct FrameLabel {
    // Word by word, since a wider load would have to wait for the stores that have just made these.
    static FrameLabel of(const FrameHeader& words) noexcept {
        const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
        return {
            {words[0], words[1], low(words[2]), low(words[2] >> 32)}, low(words[3]), FrameType{low(words[3] >> 32)}};
    }

    FrameHeader words() const noexcept {
        return {envelope.set, envelope.digest, envelope.sequence | std::uint64_t{envelope.step} << 32,
                credit | static_cast<std::uint64_t>(type) << 32};
    }

    Envelope envelope;
    std::uint32_t credit;  ///< For the matcher's budget.
    FrameType type;
};

/// The start of a payload that is not the user's bytes. One that is too short reads as an empty `Control`.
template <class Control>
Control read_control(std::span<const std::byte> payload) noexcept {
    Control control{};
    if (payload.size() >= sizeof control) std::memcpy(&control, payload.data(), sizeof control);
    return control;
}

}  // namespace tutti::detail
