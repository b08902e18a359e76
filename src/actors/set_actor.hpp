#pragma once

#include <tutti/detail/call.hpp>

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "actors/history.hpp"
#include "actors/operation.hpp"
#include "base/queue.hpp"
#include "bootstrap/environment.hpp"
#include "bootstrap/messages.hpp"
#include "collectives/executor.hpp"

namespace tutti::detail {

/// What a set needs of its process.
class SetHost {
public:
    virtual const Settings& settings() const noexcept = 0;
    virtual Engine& engine() noexcept = 0;
    virtual void tell_coordinator(const Message& message) noexcept = 0;

    /// Null while `rank` is in the job.
    virtual const Gone* departure_of(int rank) const noexcept = 0;

    virtual void on_begun(Operation& operation) noexcept = 0;

    /// The last that the set has to do with `operation`.
    virtual void on_ended(Operation& operation) noexcept = 0;

protected:
    ~SetHost() = default;
};

/// One member's side of a process set. It alone owns the set's sequence numbers, its running operations and its
/// failure. Its messages are its public functions, which are called with the baton held.
class SetActor final : Executor::Listener {
public:
    SetActor(SetHost& host, SetId id, std::shared_ptr<const Membership> membership);

    void submit(const Call& call, Operation& operation);

    /// Fails the set because this member gives up `operation`, or all that it has begun.
    void abort(const Operation& operation);
    void abort();

    void on_tick(RunTime now);
    void on_gone(const Gone& gone);
    void on_failed(const Failed& failed);
    void on_absent(const Absent& absent);

    /// Fails the unfinished and later operations of all members.
    void fail(const Fault& fault);

    SetRecord answer(const Inquire& inquiry) const;
    SetRecord final_record() const;

    bool has_member(int world_rank) const noexcept;
    const std::shared_ptr<Failure>& failure() const noexcept { return failure_; }

private:
    static constexpr std::uint64_t never = std::numeric_limits<std::uint64_t>::max();

    /// What is known about the wait of the oldest unfinished collective.
    struct Stall {
        std::uint64_t sequence = never;
        RunTime since{};
        RunTime next_inquiry{};
        RunTime next_warning{};
        std::vector<int> absent{};
        std::optional<int> dissenter{};  ///< Disagrees on the call; the coordinator is finding out how.
        RunTime dissent_since{};
    };

    /// The first collective that a departed member has no part in.
    struct Doom {
        std::uint64_t sequence = never;
        int rank = -1;
    };

    void on_pass_done() override;
    void on_pass_snag(const Snag& snag) override;

    void start_first();
    void watch_deadlines();
    void watch_stall();
    Stall& stall();
    void fail_from(std::uint64_t horizon, const Fault& fault);
    void fail_for_lack_of(int rank);

    std::uint64_t first_unfinished() const noexcept;
    std::uint64_t begun_by(const Gone& gone) const noexcept;
    std::vector<int> awaited_ranks();
    int world_rank() const noexcept { return membership_->members[membership_->rank]; }
    std::string title(Kind kind, std::uint64_t sequence, std::string_view name,
                      const std::source_location& where) const;
    std::string title(const Operation& operation) const;
    SetRecord record(std::uint64_t from, std::uint64_t to) const;

    SetHost& host_;
    SetId id_;
    std::shared_ptr<const Membership> membership_;
    History history_;
    Queue<Operation> unfinished_;  // the executor runs the first
    Executor executor_;

    std::shared_ptr<Failure> failure_;
    std::uint64_t horizon_ = never;  // collectives from here on fail

    RunTime now_{};
    RunTime next_deadline_ = RunTime::max();
    Stall stall_;
    Doom doom_;
};

}  // namespace tutti::detail
