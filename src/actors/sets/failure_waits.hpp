#pragma once

#include <string>

#include "actors/sets/rank_context.hpp"
#include "base/list.hpp"

namespace tutti::detail {

/// The unfinished futures of `ProcessSet::when_failed` on one set. The engine lock is held.
class FailureWaits {
public:
    explicit FailureWaits(Driver& driver) noexcept : driver_(driver) {}

    Completion* add() {
        waits_.push_back(*new Wait(*this));
        return &waits_.back();
    }

    void on_failed() noexcept {
        while (!waits_.empty()) finish(waits_.front());
    }

    /// The set can no longer fail.
    void give_up_all(const std::string& reason) {
        while (!waits_.empty()) give_up(waits_.front(), {Errc::closed, "when_failed has ended: " + reason});
    }

private:
    struct Wait final : Completion {
        explicit Wait(FailureWaits& list) noexcept : owner(list) {}

        void abort() override { owner.give_up(*this, {Errc::aborted, "when_failed was given up"}); }
        bool is_aborted_when_dropped() const noexcept override { return true; }

        FailureWaits& owner;
        ListHook hook;
    };

    void give_up(Wait& wait, const Fault& fault) {
        wait.failure = Failure::of(fault);
        wait.failure->seen = true;  // so that dropping the future logs nothing
        finish(wait);
    }

    void finish(Wait& wait) noexcept {
        wait.hook.unlink();
        driver_.finish(wait);
    }

    Driver& driver_;
    List<Wait> waits_;
};

}  // namespace tutti::detail
