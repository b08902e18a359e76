#include <tutti/tutti.h>
#include <tutti/detail/device_calls.hpp>
#include <tutti/when_any.hpp>

#include <algorithm>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "api/c/handles.hpp"

namespace tutti::detail::c {

namespace {

tutti_future& future_at(tutti_future** future) { return required(required(future, "future"), "*future"); }

void get_and_free(tutti_future*& future) { std::unique_ptr<tutti_future>(std::exchange(future, nullptr))->get(); }

std::span<tutti_future*> list_of(tutti_future** futures, std::size_t count) {
    if (count == 0) return {};
    return {&required(futures, "futures"), count};
}

}  // namespace

}  // namespace tutti::detail::c

using namespace tutti::detail::c;

tutti_status tutti_wait(tutti_future** future) {
    return guarded(__func__, [&] {
        future_at(future);
        get_and_free(*future);
    });
}

tutti_status tutti_wait_all(tutti_future** futures, size_t count) {
    return guarded(__func__, [&] {
        std::exception_ptr first;
        for (tutti_future*& future : list_of(futures, count)) {
            try {
                if (future != nullptr) get_and_free(future);
            } catch (...) {
                if (!first) first = std::current_exception();
            }
        }
        if (first) std::rethrow_exception(first);
    });
}

tutti_status tutti_wait_any(tutti_future** futures, size_t count, size_t* index) {
    return guarded(__func__, [&] {
        required(index, "index") = count;
        const tutti::Future<> skipped;
        std::vector<const tutti::Future<>*> operations;
        for (tutti_future* future : list_of(futures, count))
            operations.push_back(future != nullptr ? &future->operation() : &skipped);
        if (std::ranges::none_of(operations, &tutti::Future<>::valid)) return;
        *index = tutti::detail::first_finished(operations).get();
        get_and_free(futures[*index]);
    });
}

tutti_status tutti_test(tutti_future* future, bool* is_ready) {
    return guarded(__func__, [&] { required(is_ready, "is_ready") = required(future, "future").operation().ready(); });
}

tutti_status tutti_wait_for(tutti_future* future, int64_t wait_ms, bool* is_ready) {
    return guarded(__func__, [&] {
        bool& answer = required(is_ready, "is_ready");
        answer = required(future, "future").operation().wait_for(std::chrono::milliseconds(wait_ms));
    });
}

tutti_status tutti_then(tutti_future** future, tutti_callback callback, void* context) {
    return guarded(__func__, [&] {
        future_at(future);
        if (callback == nullptr) refuse_null("callback");
        // The callback may reuse or free the variable that holds the handle.
        const std::unique_ptr<tutti_future> taken(std::exchange(*future, nullptr));
        taken->then(callback, context);
    });
}

tutti_status tutti_cancel(tutti_future* future, bool* is_cancelled) {
    return guarded(__func__, [&] {
        bool& answer = required(is_cancelled, "is_cancelled");
        answer = required(future, "future").operation().cancel();
    });
}

tutti_status tutti_future_abort(tutti_future* future) {
    return guarded(__func__, [&] { required(future, "future").operation().abort(); });
}

void tutti_future_destroy(tutti_future** future) {
    if (future != nullptr) delete std::exchange(*future, nullptr);
}

tutti_status tutti_hand_over(tutti_future* operation, void* stream, tutti_future** future) {
    if (future != nullptr) *future = nullptr;
    return guarded(__func__, [&] {
        const tutti::Future<>& awaited = required(operation, "operation").operation();
        hand_out(tutti::detail::hand_over(awaited, stream), nullptr, future);
    });
}
