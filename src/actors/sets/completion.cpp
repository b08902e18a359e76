#include "actors/sets/completion.hpp"

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

void Failure::log_once(std::string_view preface) noexcept {
    if (!logged.exchange(true)) log_error(fmt::format("{}: {}", preface, text()));
}

std::string Failure::text() const {
    try {
        std::rethrow_exception(exception);
    } catch (const std::exception& error) {
        return error.what();
    } catch (...) {
        return "an exception of unknown type";
    }
}

std::optional<Errc> Failure::code() const noexcept {
    try {
        std::rethrow_exception(exception);
    } catch (const Error& error) {
        return error.code();
    } catch (...) {
        return std::nullopt;
    }
}

Completion* Completion::ready(std::shared_ptr<Failure> failure, Scheduler* owner) {
    auto* completion = new Completion;
    completion->scheduler = owner;
    completion->failure = std::move(failure);
    completion->finished = true;
    return completion;
}

}  // namespace tutti::detail
