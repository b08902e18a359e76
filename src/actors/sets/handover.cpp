#include "actors/sets/handover.hpp"

#include "actors/runtime/process.hpp"
#include "base/text.hpp"

namespace tutti::detail {

Handover::Handover(Operation& operation, gpu::Stream* stream) noexcept : operation_(operation), stream_(stream) {
    process = operation.process;
    if (operation.device_operation && operation.device_operation->is_launched() && !operation.failure) {
        hold_stream();
    } else {
        next_ = std::exchange(operation.handovers, this);
    }
}

void Handover::serve(Operation& operation) noexcept {
    for (Handover** coordinator = &operation.handovers; *coordinator != nullptr;) {
        Handover& handover = **coordinator;
        if (operation.device_operation->device().is_per_thread(handover.stream_)) {  // this may be another thread
            coordinator = &handover.next_;
        } else {
            *coordinator = handover.next_;
            handover.hold_stream();
        }
    }
}

void Handover::end(Operation& operation) noexcept {
    while (operation.handovers != nullptr) {
        Handover& handover = *std::exchange(operation.handovers, operation.handovers->next_);
        handover.failure = operation.failure;
        operation.process->finish(handover);
    }
}

void Handover::hold_stream() noexcept {
    try {
        operation_.device_operation->precede(stream_);
    } catch (const Error& error) {
        failure = Failure::of(Error(error.code(), fmt::format("hand_over: rank {} {}", process->rank(), error.what())));
    }
    process->finish(*this);
}

}  // namespace tutti::detail
