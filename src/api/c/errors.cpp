#include "api/c/errors.hpp"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <new>
#include <span>

#include "actors/runtime/process.hpp"
#include "actors/runtime/set_handle.hpp"
#include "base/text.hpp"

namespace tutti::detail::c {

namespace {

static_assert(TUTTI_ERROR_INVALID_ARGUMENT == static_cast<int>(Errc::invalid_argument) &&
              TUTTI_ERROR_MISMATCH == static_cast<int>(Errc::mismatch) &&
              TUTTI_ERROR_TIMEOUT == static_cast<int>(Errc::timeout) &&
              TUTTI_ERROR_PEER_LOST == static_cast<int>(Errc::peer_lost) &&
              TUTTI_ERROR_ABORTED == static_cast<int>(Errc::aborted) &&
              TUTTI_ERROR_CLOSED == static_cast<int>(Errc::closed) &&
              TUTTI_ERROR_SYSTEM == static_cast<int>(Errc::system) &&
              TUTTI_ERROR_CANCELLED == static_cast<int>(Errc::cancelled));

struct LastError {
    std::exception_ptr owner{};  // of the text and the ranks
    const char* text = "";
    std::span<const int> ranks{};
};

/// A `thread_local` would be destroyed before the handlers of `atexit` run, in which C programs like to leave.
pthread_key_t last_error_key() noexcept {
    static const pthread_key_t key = [] {
        pthread_key_t made{};
        ::pthread_key_create(&made, [](void* error) { delete static_cast<LastError*>(error); });
        return made;
    }();
    return key;
}

LastError* last_error() noexcept { return static_cast<LastError*>(::pthread_getspecific(last_error_key())); }

/// In a handler, whose exception owns `text` and `ranks`.
void keep_as_last_error(const char* text, std::span<const int> ranks = {}) noexcept {
    delete last_error();
    ::pthread_setspecific(last_error_key(), new (std::nothrow) LastError{std::current_exception(), text, ranks});
}

Error error_for(const Refusal& refusal, std::string_view function, const ProcessSet* set) {
    if (set == nullptr || !set->included())
        return {Errc::invalid_argument, fmt::format("{} was given {}", function, refusal.what())};
    const SetHandle& handle = Access::handle_of(*set);
    const int rank = handle.process().rank();
    const Fault fault{
        Errc::invalid_argument,
        fmt::format("{} on {{{}}} was given {}, on rank {}", function, runs_text(set->members()), refusal.what(), rank),
        {rank}};
    handle.process().with_open_state([&](RankState& /*state*/) { handle.actor()->fail_as_seen(fault); });
    (void)set->error();  // another member's failure may have come first, and `leave` must not report that either
    return {fault.code, fault.message, fault.ranks};
}

}  // namespace

void refuse_null(std::string_view parameter) { throw Refusal(fmt::format("a null pointer for `{}`", parameter)); }

void refuse_number(std::string_view parameter, long long number, std::string_view expected) {
    throw Refusal(fmt::format("{} for `{}`, which is not {}", number, parameter, expected));
}

tutti_status report(std::string_view function, const ProcessSet* set) noexcept {
    try {
        try {
            throw;
        } catch (const Refusal& refusal) {
            throw error_for(refusal, function, set);
        }
    } catch (const Error& error) {
        keep_as_last_error(error.what(), error.ranks());
        return static_cast<tutti_status>(error.code());
    } catch (const std::bad_alloc&) {
        keep_as_last_error("there is not enough memory");
    } catch (const std::exception& error) {
        keep_as_last_error(error.what());
    } catch (...) {
        keep_as_last_error("a callback threw an exception of unknown type");
    }
    return TUTTI_ERROR_SYSTEM;
}

}  // namespace tutti::detail::c

const char* tutti_status_name(tutti_status status) {
    return status == TUTTI_OK ? "ok" : tutti::name_of(static_cast<tutti::Errc>(status)).data();
}

const char* tutti_error_message() {
    const auto* const error = tutti::detail::c::last_error();
    return error != nullptr ? error->text : "";
}

size_t tutti_error_ranks(int* ranks, size_t capacity) {
    const auto* const error = tutti::detail::c::last_error();
    if (error == nullptr) return 0;
    if (ranks != nullptr) std::copy_n(error->ranks.begin(), std::min(capacity, error->ranks.size()), ranks);
    return error->ranks.size();
}
