#include "collectives/engine/step_transfer.hpp"

#include <algorithm>

#include "collectives/kernels/combiner.hpp"

namespace tutti::detail {

void combine_received(Transfer& transfer, std::span<const std::byte> bytes) noexcept {
    auto& receive = static_cast<StepTransfer&>(transfer);
    Combiner& combiner = *receive.reduction->combiner();
    const std::size_t size = combiner.element_size();
    const auto combine = [&](const std::byte* message, std::size_t count) {
        const bool is_first = receive.forms.message_first;
        combiner.apply(receive.to, is_first ? message : receive.from, is_first ? receive.from : message, count,
                       receive.forms.streams);
        receive.to += count * size;
        receive.from += count * size;
    };
    if (const std::size_t lacking = receive.remaining % size; lacking > 0) {
        const std::size_t taken = std::min(lacking, bytes.size());
        combiner.collect(receive.split_element, size - lacking, bytes.first(taken));
        if (taken == lacking) combine(receive.split_element.data(), 1);
        bytes = bytes.subspan(taken);
    }
    combine(bytes.data(), bytes.size() / size);
    if (const std::size_t rest = bytes.size() % size; rest > 0)
        combiner.collect(receive.split_element, 0, bytes.last(rest));
    if (combiner.has_failed()) receive.owner->on_transfer_error({TransferError::Cause::action, receive.peer});
}

void scatter_received(Transfer& transfer, std::span<const std::byte> bytes) noexcept {
    auto& receive = static_cast<StepTransfer&>(transfer);
    const std::size_t remaining = receive.remaining;
    receive.receive_action = receive.buffer_action;
    while (!bytes.empty()) {
        const std::span<std::byte> buffer = receive.scattered.front(bytes.size());
        if (receive.scattered.is_at_start_of_buffer()) {  // within a buffer, the action advances the pointers
            if (receive.reduction != nullptr) receive.from = buffer.data();
            if (receive.reduction == nullptr) receive.to = buffer.data();
        }
        receive.store(bytes.first(buffer.size()));
        receive.scattered.advance(buffer.size());
        receive.remaining -= buffer.size();
        bytes = bytes.subspan(buffer.size());
    }
    receive.receive_action = scatter_received;
    receive.remaining = remaining;
}

}  // namespace tutti::detail
