#pragma once

#include <tutti/future.hpp>

#include <cstdint>
#include <memory>
#include <utility>

#include "actors/sets/operation.hpp"

namespace tutti::detail {

/// What must happen for a completion to finish, from what needs the least of its rank to what needs the most.
enum class Dependence : std::uint8_t {
    outside,    ///< The program or another rank of this process acts, perhaps after this rank has left the job.
    event,      ///< The progress thread hears of something. Like the rest, this comes before the rank has left.
    listening,  ///< The engine gets a message, which may never come.
    operation,  ///< The engine runs an operation.
};

/// A completion that the rank's logic knows nothing of, such as that of a `Promise`. Its future and whatever finishes
/// it share it, and either may go first. It keeps its scheduler, whose engine lock guards it.
class ExternalCompletion : public Completion, public std::enable_shared_from_this<ExternalCompletion> {
public:
    /// Makes it finish soon. This may run the program's code, so the engine lock is not held.
    virtual void give_up() noexcept = 0;

    ExternalCompletion* external() noexcept final { return this; }
    void release() noexcept override { self_.reset(); }

    /// Call it at most once.
    Future<> future() {
        self_ = shared_from_this();
        return future_of(this);
    }

    Dependence dependence = Dependence::outside;
    bool has_sleeper = false;  ///< Set under the engine lock.

protected:
    /// Without an `owner` it must be finished at once.
    explicit ExternalCompletion(std::shared_ptr<Scheduler> owner) noexcept : owner_(std::move(owner)) {
        scheduler = owner_.get();
    }

private:
    std::shared_ptr<Scheduler> owner_;
    std::shared_ptr<ExternalCompletion> self_;  // the reference that the future holds
};

inline Dependence dependence_of(Completion& completion) noexcept {
    if (const Operation* const operation = completion.operation())
        return operation->is_message() && operation->waits_forever() ? Dependence::listening : Dependence::operation;
    const ExternalCompletion* const external = completion.external();
    return external != nullptr ? external->dependence : Dependence::event;
}

}  // namespace tutti::detail
