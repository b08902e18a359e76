#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "actors/sets/rank_context.hpp"

namespace tutti::detail {

/// Watches one long wait, of a collective, a message, a `shrink` or an `admit`. It finds out which ranks are missing
/// and what they are doing, warns of the stall, and words the time-out. It is made at a tick, and allocates nothing
/// then.
class WaitWatcher {
public:
    /// The call that waits.
    class Subject {
    public:
        virtual std::string title() const = 0;

        /// The world ranks that its own transfers wait for.
        virtual std::vector<int> peers() const = 0;

        /// What it waits for, given the text on the awaited `ranks`. Either text may be empty.
        virtual std::string awaited_text(std::string ranks) const = 0;

        /// Asks the coordinator about the call. `Absent` is one of the possible answers.
        virtual void inquire() const = 0;

    protected:
        ~Subject() = default;
    };

    WaitWatcher(RankContext& context, RunTime timeout) noexcept;

    RunTime elapsed() const noexcept { return context_.now - since_; }

    /// The members that, by the coordinator's word, have not made the call.
    const std::vector<int>& absent() const noexcept { return absent_; }

    /// When the next tick is due at the latest. The first inquiry must come well before `deadline`, because a time-out
    /// without its answer could blame the wrong rank, or hide a mismatch.
    RunTime due_before(RunTime deadline) const noexcept {
        return has_inquired_ ? deadline : std::min(deadline, std::max(next_inquiry_, since_ + (deadline - since_) / 2));
    }

    void on_tick(const Subject& subject);
    void on_absent(const std::vector<int>& ranks);

    /// Inquires at the next `on_tick`, and more often from then on.
    void inquire_often() noexcept {
        next_inquiry_ = {};
        is_hurried_ = true;
    }

    /// For the call with `title`, which is `subject` or waits behind it.
    Fault time_out(const Subject& subject, std::string_view title, RunTime timeout) const;

private:
    std::vector<int> awaited_ranks(const Subject& subject) const { return absent_.empty() ? subject.peers() : absent_; }
    std::string awaited_text(const Subject& subject) const;

    RankContext& context_;
    RunTime since_;
    RunTime period_;
    RunTime next_inquiry_;
    RunTime next_warning_;
    std::vector<int> absent_;
    bool is_hurried_ = false;
    bool has_inquired_ = false;
};

}  // namespace tutti::detail
