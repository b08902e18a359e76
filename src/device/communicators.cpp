#include "device/communicators.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail::gpu {

void Cliques::abort(bool of_collectives, bool of_messages) noexcept {
    try {
        std::vector<std::unique_ptr<Communicator>> doomed;
        for (auto& [key, clique] : all_) {
            if (clique.is_formed() && (key.first == Reach::pair ? of_messages : of_collectives))
                doomed.push_back(std::move(clique.communicator));
        }
        if (doomed.empty()) return;
        aborts_.emplace_back(context_.chores(), [&device = context_.device(),
                                                 doomed = std::move(doomed)](const auto& /*dropped*/) mutable {
            device.abort(std::move(doomed));
            return true;
        });
    } catch (const std::exception& error) {  // they have been aborted on this thread instead
        log_warning(fmt::format("no thread could be started to abort NCCL: {}", error.what()));
    }
}

bool Cliques::is_aborted(const Clique& clique) const noexcept {
    return !clique.is_formed() && std::ranges::all_of(aborts_, &Chore<bool>::is_done);
}

}  // namespace tutti::detail::gpu
