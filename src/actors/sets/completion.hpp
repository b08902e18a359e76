#pragma once

#include <tutti/error.hpp>

#include <atomic>
#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "control/messages.hpp"

namespace tutti::detail {

class Continuation;
class ExternalCompletion;
class Operation;
class Scheduler;

/// An error, shared by all the futures that it fails.
struct Failure {
    explicit Failure(std::exception_ptr thrown) noexcept : exception(std::move(thrown)) {}

    static std::shared_ptr<Failure> of(const Fault& fault) {
        return std::make_shared<Failure>(std::make_exception_ptr(Error(fault.code, fault.message, fault.ranks)));
    }

    /// These two cannot throw. Where memory is lacking, the result says that instead.
    static std::shared_ptr<Failure> of_thrown(std::exception_ptr thrown) noexcept;
    static std::shared_ptr<Failure> saying(Errc code, const char* message) noexcept;

    [[noreturn]] void raise() {
        seen = true;
        std::rethrow_exception(exception);
    }

    /// Logs it, unless the program has seen it or it is in the log already.
    void log_if_unseen() noexcept {
        if (!seen) log_once("nobody looked at this error");
    }

    void log_once(std::string_view preface) noexcept;

    /// It lasts as long as this object.
    const char* text() const noexcept;

    /// Empty if the exception is no `Error`.
    std::optional<Errc> code() const noexcept;

    std::exception_ptr exception;
    std::atomic<bool> seen = false;
    std::atomic<bool> logged = false;
    bool is_orderly = false;  ///< It has ended a receive that nothing had matched, and has left the set healthy.
};

/// What a callback must know of its wait in order to end in good order when its rank leaves.
struct Listening {
    bool is_listening = false;         ///< The wait may last until the rank leaves.
    bool was_in_vain = false;          ///< Such a wait has ended with an error.
    std::exception_ptr orderly_end{};  ///< Its error, if that may escape from a callback without being a failure.
};

/// What a future points to. The future owns it, but must leave it alone until it has finished.
class Completion {
public:
    /// Each makes a completion that has finished already. A null `failure` makes it a success. `owner` is null only if
    /// the call named no rank.
    static Completion* ready(std::shared_ptr<Failure> failure, Scheduler* owner = nullptr);
    static Completion* refused(const Fault& fault, Scheduler* owner = nullptr) {
        return ready(Failure::of(fault), owner);
    }

    bool is_finished() const noexcept { return finished.load(std::memory_order_acquire); }

    /// Makes it finish soon. The engine lock is held.
    virtual void abort() {}

    /// Finishes it at once if it is a receive that nothing has matched, and says whether it did. The engine lock is
    /// held, unless it is `external`.
    virtual bool cancel() { return false; }

    /// Otherwise a future that is dropped waits for it.
    virtual bool is_aborted_when_dropped() const noexcept { return false; }

    /// Null unless it is a call on a set.
    virtual Operation* operation() noexcept { return nullptr; }

    /// Null if the rank's logic or its workers finish it.
    virtual ExternalCompletion* external() noexcept { return nullptr; }

    /// Null unless it is a `when_any`.
    virtual const Listening* listening_of_members() const noexcept { return nullptr; }

    /// Ends its life.
    virtual void release() noexcept { delete this; }

    Scheduler* scheduler = nullptr;  ///< Through which its future waits. The rank's logic never uses it.
    std::shared_ptr<Failure> failure;
    std::atomic<bool> finished = false;

    // What waits for it. These are set under the engine lock.
    std::coroutine_handle<> awaiter;
    std::weak_ptr<Scheduler> resumer;  ///< On whose loop the awaiter is suspended.
    std::vector<std::shared_ptr<Continuation>> continuations;

protected:
    virtual ~Completion() = default;
};

/// Whether an error of this kind may be a mere consequence of another rank's failure.
constexpr bool is_secondary(Errc code) noexcept {
    return code == Errc::peer_lost || code == Errc::aborted || code == Errc::timeout;
}

}  // namespace tutti::detail
