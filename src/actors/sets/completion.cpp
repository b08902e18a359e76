#include "actors/sets/completion.hpp"

#include <array>
#include <cstddef>

#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

/// For errors that have no memory for a `Failure` of their own. The pointer owns nothing.
std::shared_ptr<Failure> spare_failure() noexcept {
    alignas(Failure) static std::array<std::byte, sizeof(Failure)> room;
    static auto* const spare = new (room.data()) Failure(out_of_memory_error());
    spare->seen = spare->logged = false;
    return {std::shared_ptr<Failure>(), spare};
}

}  // namespace

std::shared_ptr<Failure> Failure::of_thrown(std::exception_ptr thrown) noexcept try {
    return std::make_shared<Failure>(std::move(thrown));
} catch (const std::bad_alloc&) {
    return spare_failure();
}

std::shared_ptr<Failure> Failure::saying(Errc code, const char* message) noexcept try {
    return of({code, message});
} catch (const std::bad_alloc&) {
    return spare_failure();
}

void Failure::log_once(std::string_view preface) noexcept {
    if (logged.exchange(true)) return;
    if (!if_memory_allows([&] { log_error(fmt::format("{}: {}", preface, text())); })) log_error(text());
}

const char* Failure::text() const noexcept {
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
