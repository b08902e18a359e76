// How the values of a plan's step are written to their destination, whether they come from a message or from memory.
#pragma once

#include <bit>
#include <cstddef>
#include <span>
#include <vector>

#include "collectives/kernels/reduction.hpp"
#include "transport/messaging/transfer.hpp"

namespace tutti::detail {

/// The forms of a step's destination and operands, and the kind of store that writes the destination.
struct StepForms {
    Form to = Form::element;
    Form from = Form::element;
    Form sent = Form::element;   ///< Of a message that is reduced.
    bool streams = false;        ///< The stores go past the caches.
    bool message_first = false;  ///< The message is the left operand.
};

/// The transfer of one step, with what its `ReceiveAction` needs to know.
struct StepTransfer : Transfer {
    const Reduction* reduction = nullptr;  ///< Null unless it is a receive that reduces.
    StepForms forms;
    std::vector<std::byte> split_element;   ///< The first bytes of an element whose rest comes in a later frame.
    ReceiveAction buffer_action = nullptr;  ///< What `scatter_received` does within each buffer.
};

/// The `ReceiveAction` that reduces a message with the values at `from`. The message is the left or the right operand.
template <bool MessageFirst>
[[gnu::noinline]] void reduce_received(Transfer& transfer, std::span<const std::byte> bytes) noexcept {
    auto& receive = static_cast<StepTransfer&>(transfer);
    const Reduction& reduction = *receive.reduction;
    const StepForms& forms = receive.forms;
    const std::size_t count = bytes.size() >> std::countr_zero(reduction.size_in(forms.sent));
    std::byte* const to = receive.to;
    const std::byte* const from = receive.from;
    if (bytes.size() < receive.remaining) {
        receive.to += count * reduction.size_in(forms.to);
        receive.from += count * reduction.size_in(forms.from);
    }
    const Operand own{from, forms.from};
    const Operand message{bytes.data(), forms.sent};
    reduction.combine({to, forms.to, forms.streams}, MessageFirst ? message : own, MessageFirst ? own : message, count);
}

/// The same for a step that does not stream, and quicker for the common message: one frame that needs no conversion.
template <bool MessageFirst>
void reduce_received_cached(Transfer& receive, std::span<const std::byte> bytes) noexcept {
    const Reduction& reduction = *static_cast<StepTransfer&>(receive).reduction;
    if (reduction.converts() || bytes.size() < receive.remaining) return reduce_received<MessageFirst>(receive, bytes);
    reduction.combine_bytes(receive.to, MessageFirst ? bytes.data() : receive.from,
                            MessageFirst ? receive.from : bytes.data(), bytes.size());
}

/// The `ReceiveAction` for the program's own combine, whose elements may straddle frames. If the combine throws, the
/// transfer's owner gets a `TransferError`.
void combine_received(Transfer& transfer, std::span<const std::byte> bytes) noexcept;

/// The `ReceiveAction` for a message of several blocks of a list: the destination of a copy, or the own operand of a
/// reduction. The sizes in `scattered` count the message's bytes.
void scatter_received(Transfer& transfer, std::span<const std::byte> bytes) noexcept;

}  // namespace tutti::detail
