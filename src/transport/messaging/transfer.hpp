#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/copy.hpp"
#include "collectives/kernels/reduction.hpp"
#include "transport/messaging/digest.hpp"

namespace tutti::detail {

/// Says which message a frame belongs to.
struct Envelope {
    std::uint64_t set = 0;
    Digest digest{};             ///< Of the operation's signature. Sender and receiver must agree on it.
    std::uint32_t sequence = 0;  ///< The low bits of the operation's sequence number.
    std::uint32_t step = 0;      ///< Which of the operation's messages between these two ranks.

    /// Set in `step` for a send and its receive, which have their tag in `sequence`.
    static constexpr std::uint32_t tagged = 1U << 31;

    bool is_tagged() const noexcept { return (step & tagged) != 0; }

    bool same_message(const Envelope& other) const noexcept {
        return set == other.set && sequence == other.sequence && step == other.step;
    }
};

/// Why a transfer will never finish.
struct TransferError {
    enum class Cause : std::uint8_t { gone, mismatch };

    Cause cause;
    int peer;
    std::uint64_t digest = 0;  ///< The peer's, for a mismatch.
};

/// How values reach their place, from a message or from this rank's own memory.
struct ReceiveAction {
    void copy(std::byte* target, const std::byte* source, std::size_t bytes) const noexcept {
        if (streams) return stream_copy(target, source, bytes);
        copy_bytes(target, source, bytes);
    }

    void reduce(const Reduction& reduction, std::byte* target, const std::byte* own, const std::byte* others,
                std::size_t count) const noexcept {
        const Operand left{own, mine};
        const Operand right{others, theirs};
        reduction.combine({target, to, streams}, theirs_first ? right : left, theirs_first ? left : right, count);
    }

    Form to = Form::element;
    Form mine = Form::element;
    Form theirs = Form::element;
    bool theirs_first = false;
    bool streams = false;  ///< They go past the caches.
};

/// How a send's bytes may reach a neighbour. Each way falls back on the one before it.
enum class Protocol : std::uint8_t {
    frames,
    window,  ///< If they are in mapped memory, the neighbour reads them there.
    loan,    ///< If they are not, the kernel copies them for it. The receive must not fold.
};

struct Transfer;

/// Hears of the end of its transfers, from within the exchange. So it only takes note, and acts later.
class TransferOwner {
public:
    virtual void on_finished(Transfer& transfer) noexcept = 0;
    virtual void on_transfer_error(const TransferError& error) noexcept = 0;

protected:
    ~TransferOwner() = default;
};

/// One message on its way out or in. Its pointers advance as frames go by.
struct Transfer {
    /// A message's leave to go beyond the sender's budget. One that is `lent` or `shown` waits to be `taken`, or
    /// granted.
    enum class Rendezvous : std::uint8_t { unneeded, needed, requested, granted, lent, shown, taken };

    /// For a receive.
    bool owes_answer() const noexcept { return rendezvous == Rendezvous::requested || rendezvous == Rendezvous::taken; }

    /// Copies or folds the next bytes of an arriving message. Returns how many values that was.
    std::size_t land(std::span<const std::byte> bytes) const noexcept {
        if (reduction == nullptr) {
            receive_action.copy(to, bytes.data(), bytes.size());
            return bytes.size();
        }
        const std::size_t count = bytes.size() >> std::countr_zero(reduction->size_in(receive_action.theirs));
        receive_action.reduce(*reduction, to, from, bytes.data(), count);
        return count;
    }

    /// The same, and moves on past them.
    void absorb(std::span<const std::byte> payload) noexcept {
        const std::size_t count = land(payload);
        remaining -= payload.size();
        if (remaining == 0) return;
        if (reduction != nullptr) from += count * reduction->size_in(receive_action.mine);
        to += reduction != nullptr ? count * reduction->size_in(receive_action.to) : count;
    }

    Envelope envelope;
    int peer = -1;  ///< A world rank.
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    std::size_t remaining = 0;             ///< Bytes of the message.
    const Reduction* reduction = nullptr;  ///< Folds an arriving message with `from`. Null: it is copied.
    ReceiveAction receive_action;
    Protocol protocol = Protocol::frames;
    TransferOwner* owner = nullptr;

    // The exchange's own.
    Transfer* next = nullptr;
    Rendezvous rendezvous = Rendezvous::unneeded;
    std::uint64_t ticket = 0;
    std::uint64_t seal = 0;
};

}  // namespace tutti::detail
