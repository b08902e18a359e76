// A *listener* is a callback on a wait that may last until its rank leaves. These functions say which waits those are.
#pragma once

#include "actors/runtime/external_completion.hpp"

namespace tutti::detail {

/// Whether it is the completion of a `when_failed`.
inline bool awaits_failure(Completion& completion) noexcept {
    return completion.external() == nullptr && completion.is_aborted_when_dropped();
}

inline bool is_listening(Completion& completion) noexcept {
    if (const Listening* const members = completion.listening_of_members()) return members->is_listening;
    return dependence_of(completion) == Dependence::listening || awaits_failure(completion);
}

/// `completion` has its outcome. A `when_any` that has succeeded answers for the member that it names.
inline Listening listening_of(Completion& completion) noexcept {
    if (const Listening* const members = completion.listening_of_members()) return *members;
    Listening listening{.is_listening = is_listening(completion)};
    if (const std::shared_ptr<Failure>& failure = completion.failure) {
        // Once the rank has left, a call that would listen is refused like any other.
        listening.was_in_vain = listening.is_listening || failure->code() == Errc::closed;
        if (failure->is_orderly || awaits_failure(completion)) listening.orderly_end = failure->exception;
    }
    return listening;
}

}  // namespace tutti::detail
