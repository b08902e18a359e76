#include "actors/completion.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

void Failure::log_if_unseen() noexcept {
    if (seen || logged.exchange(true)) return;
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception& error) {
        log(fmt::format("nobody looked at this error: {}", error.what()));
    } catch (...) {
        log("nobody looked at an exception of unknown type");
    }
}

Completion* Completion::failed(std::shared_ptr<Failure> failure) {
    auto* completion = new Completion;
    completion->failure = std::move(failure);
    completion->finished = true;
    return completion;
}

}  // namespace tutti::detail
