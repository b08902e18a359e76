#include "actors/completion.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

void Failure::log_once(std::string_view preface) noexcept {
    if (logged.exchange(true)) return;
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception& error) {
        log_error(fmt::format("{}: {}", preface, error.what()));
    } catch (...) {
        log_error(fmt::format("{}: an exception of unknown type", preface));
    }
}

Completion* Completion::failed(std::shared_ptr<Failure> failure) {
    auto* completion = new Completion;
    completion->failure = std::move(failure);
    completion->finished = true;
    return completion;
}

}  // namespace tutti::detail
