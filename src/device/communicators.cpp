#include "device/communicators.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"

namespace tutti::detail::gpu {

void Communicators::abort(bool of_collectives, bool of_messages) noexcept {
    try {
        std::vector<std::unique_ptr<Communicator>> aborted;
        for (auto& [key, communicator] : all_) {
            if (communicator.is_formed() && (key.first == CommunicatorScope::pair ? of_messages : of_collectives))
                aborted.push_back(std::move(communicator.handle));
        }
        if (aborted.empty()) return;
        aborts_.emplace_back(context_.tasks(), [&device = context_.device(),
                                                aborted = std::move(aborted)](const auto& /*dropped*/) mutable {
            device.abort(std::move(aborted));
            return true;
        });
    } catch (const std::exception& error) {  // they have been aborted on this thread instead
        if_memory_allows(
            [&] { log_warning(fmt::format("no thread could be started to abort NCCL: {}", error.what())); });
    }
}

bool Communicators::is_aborted(const LazyCommunicator& communicator) const noexcept {
    return !communicator.is_formed() && std::ranges::all_of(aborts_, &BackgroundTask<bool>::is_done);
}

}  // namespace tutti::detail::gpu
