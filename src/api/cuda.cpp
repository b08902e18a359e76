#include <tutti/cuda.hpp>

#include "bootstrap/joining/gpu_use.hpp"
#include "actors/runtime/process.hpp"

namespace tutti {

bool detail::announce_gpu_use() noexcept { return program_may_use_gpus = true; }

Future<> detail::hand_over(const Future<>& operation, void* stream) {
    Completion* const completion = Access::completion_of(operation);
    if (completion == nullptr) {
        const Error error(Errc::invalid_argument, "hand_over was given an empty future: it was awaited or moved from");
        return future_of(Completion::failed(Failure::of(error)));
    }
    if (completion->is_finished()) return future_of(Completion::failed(completion->failure));
    return future_of(completion->process->hand_over(*completion, static_cast<gpu::Stream*>(stream)));
}

int cuda::select_device(const ProcessSet& set) {
    const detail::SetHandle& handle = detail::Access::handle_of(set);
    return handle.process().select_device(handle);
}

}  // namespace tutti
