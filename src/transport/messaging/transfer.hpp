#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/copy.hpp"
#include "base/list.hpp"
#include "base/tree.hpp"
#include "transport/messaging/digest.hpp"
#include "transport/scatter_list.hpp"

namespace tutti::detail {

/// Says which message a frame belongs to.
struct Envelope {
    std::uint64_t set = 0;
    Digest digest{};             ///< Of the operation's signature. Sender and receiver must agree on it.
    std::uint32_t sequence = 0;  ///< The low bits of the operation's sequence number.
    std::uint32_t step = 0;      ///< Which of the operation's messages between these two ranks.

    /// Set in `step` for the bytes of a paired send and receive, which have their message's number in `sequence`.
    static constexpr std::uint32_t paired = 1U << 31;

    bool is_paired() const noexcept { return (step & paired) != 0; }

    bool same_message(const Envelope& other) const noexcept {
        return set == other.set && sequence == other.sequence && step == other.step;
    }

    bool is_exactly(const Envelope& other) const noexcept {
        return same_message(other) && std::uint64_t{digest} == std::uint64_t{other.digest};
    }
};

/// Why a transfer will never finish.
struct TransferError {
    enum class Cause : std::uint8_t { gone, mismatch, action };  ///< A `ReceiveAction` reports the last itself.

    Cause cause;
    int peer;
    std::uint64_t digest = 0;  ///< The peer's, for a mismatch.
};

/// How a send's bytes may reach their receiver. Each of the first three falls back on the one before it. Between hosts,
/// the second and the third allow a remote read.
enum class Protocol : std::uint8_t {
    frames,
    mapped,        ///< The receiver reads them in place, if they are in mapped memory.
    cross_memory,  ///< Or else the kernel copies them. That bypasses the receive's action, which must not reduce.
    gathered,      ///< In frames, from the transfer's `scattered`.
};

struct Transfer;

/// What a receive does with the next bytes of its message in place of copying them, such as reducing them. Unless they
/// are all that is `remaining`, it also advances the transfer's pointers past them.
using ReceiveAction = void (*)(Transfer& receive, std::span<const std::byte> bytes) noexcept;

/// Is told when its transfers end. The calls come from inside the matcher, so they must only take note.
class TransferOwner {
public:
    virtual void on_finished(Transfer& transfer) noexcept = 0;
    virtual void on_transfer_error(const TransferError& error) noexcept = 0;

    /// Does what `Transfer::store` does, for a whole message that can be read in place. It may use other threads.
    virtual void store_whole(Transfer& receive, std::span<const std::byte> bytes) noexcept;

protected:
    ~TransferOwner() = default;
};

/// One message on its way out or in. Its pointers advance as frames go by.
struct Transfer {
    /// How far a message has got that does not go eagerly. An offer ends when the receiver has read the bytes, or has
    /// granted frames instead.
    enum class Rendezvous : std::uint8_t {
        none,
        needed,
        requested,
        granted,
        offered_cross_memory,
        offered_mapped,
        offered_remote,
        reading,  ///< A receive whose remote read is under way.
        read
    };

    /// For a receive: stores the next bytes of its message. The caller then subtracts them from `remaining`.
    void store(std::span<const std::byte> bytes) noexcept {
        if (receive_action != nullptr) return receive_action(*this, bytes);
        copy_bytes(to, bytes.data(), bytes.size());
        if (bytes.size() < remaining) to += bytes.size();
    }

    Envelope envelope;
    int peer = -1;  ///< A world rank.
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    std::size_t remaining = 0;               ///< Bytes of the message.
    ReceiveAction receive_action = nullptr;  ///< Null means a plain copy to `to`.
    Protocol protocol = Protocol::frames;
    TransferOwner* owner = nullptr;

    // For the matcher alone.
    Transfer* next = nullptr;
    ListHook hook{};     ///< Of a send that is to be written, or of a receive that owes an answer.
    TreeHook in_tree{};  ///< Of a send that awaits an answer, or of one receive among many.
    bool is_waiting_send = false;
    Rendezvous rendezvous = Rendezvous::none;
    std::uint64_t request_id = 0;
    std::uint64_t cookie = 0;

    /// Empty unless the message lies in several buffers. Such a send is `gathered`, and such a receive has an action
    /// that follows the list. The other end need not know.
    ScatterList scattered;
};

inline void TransferOwner::store_whole(Transfer& receive, std::span<const std::byte> bytes) noexcept {
    receive.store(bytes);
}

/// The `ReceiveAction` that copies a message past the caches.
inline void stream_received(Transfer& receive, std::span<const std::byte> bytes) noexcept {
    stream_copy(receive.to, bytes.data(), bytes.size());
    if (bytes.size() < receive.remaining) receive.to += bytes.size();
}

}  // namespace tutti::detail
