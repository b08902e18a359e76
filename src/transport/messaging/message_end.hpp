#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/list.hpp"
#include "transport/messaging/block_pool.hpp"

namespace tutti::detail {

struct MessageEnd;
struct IncomingMessage;

/// The peer of a receive that takes a message from whoever sends one.
inline constexpr int any_peer = -1;

/// What a message and its receive must have in common. `digest` is only compared once the two are matched.
struct MessageLabel {
    std::uint64_t set = 0;
    std::uint64_t digest = 0;
    int tag = 0;
};

class MessageOwner {
public:
    /// The end has its `outcome`. The call comes from inside the messenger, so it must only take note.
    virtual void on_outcome(MessageEnd& end) noexcept = 0;

protected:
    ~MessageOwner() = default;
};

/// A send or a receive, as the messenger sees it.
struct MessageEnd {
    enum class Outcome : std::uint8_t {
        pending,
        delivered,  ///< The bytes have left `data`, or are in `data` or `kept`.
        paired,     ///< The two ends know of each other, and their owners are to move the bytes.
        mismatch,   ///< The receive does not fit the message that it was matched with.
    };

    enum class Stage : std::uint8_t {
        idle,
        queued,     ///< A send, of which nothing is written yet.
        announced,  ///< A send that waits for its receive, or for credit.
        offered,    ///< A send within the budget that waits to be read in place, or to be told to go in frames.
        released,   ///< An announced send whose bytes may go now.
        writing,    ///< A send, some of whose bytes are written.
        posted,     ///< A receive that no message has matched.
        matched,    ///< A receive that waits for the bytes of its message.
    };

    // Given by the owner. Once a receive is matched, `peer` and `size` are the message's.
    MessageLabel label;
    int peer = any_peer;        ///< A world rank.
    std::byte* data = nullptr;  ///< Never written through, for a send.
    std::size_t size = 0;
    bool takes_less = false;      ///< The receive allows a message of fewer bytes.
    bool keeps = false;           ///< The receive wants a delivered message in `kept`, and has no use for `data`.
    bool is_on_device = false;    ///< Only the owner can read a send's `data`.
    std::string_view value_type;  ///< Of a send of a value. The peer learns it, so that a mismatch can name it.
    MessageOwner* owner = nullptr;

    // For the owner, with the outcome.
    Outcome outcome = Outcome::pending;
    bool is_peer_on_device = false;
    std::uint32_t number = 0;  ///< Counts the sender's messages to the receiver.
    std::uint64_t senders_digest = 0;
    BlockPool::Block kept;

    // For the messenger alone.
    Stage stage = Stage::idle;
    ListHook hook;
    std::uint32_t charge = 0;
    std::uint64_t cookie = 0;  ///< Of an offer's `CrossMemoryRange`.
    std::size_t written = 0;
    std::uint64_t order = 0;  ///< Of posting.
    IncomingMessage* incoming = nullptr;
};

/// A receiver's answer to an announcement.
enum class Acceptance : std::uint8_t {
    to_host,     ///< The bytes are to go to host memory,
    to_device,   ///< or to a device.
    read,        ///< The receive has read the offer.
    unreadable,  ///< The bytes are to go in frames, as are those of all later messages.
};

/// A message of which something has arrived, until its receive has all of it.
struct IncomingMessage {
    MessageLabel label;
    int peer = 0;
    std::uint32_t number = 0;
    std::size_t size = 0;
    std::uint32_t charge = 0;   ///< What is yet to be returned as credit.
    bool is_announced = false;  ///< Its bytes have not begun to come.
    bool needs_pairing = false;
    bool is_on_device = false;
    bool is_complete = false;
    Acceptance acceptance = Acceptance::to_host;
    std::size_t filled = 0;
    BlockPool::Block buffer{};  ///< Has the bytes, unless they go straight to the receive.
    MessageEnd* receive = nullptr;
    ListHook hook{};
    ListHook in_set{};
};

}  // namespace tutti::detail
