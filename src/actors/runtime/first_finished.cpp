#include "actors/runtime/first_finished.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "actors/runtime/callback_threads.hpp"
#include "actors/runtime/listening.hpp"

namespace tutti::detail {

namespace {

/// Finishes with the first of its members.
class Follower : public ExternalCompletion {
public:
    /// Each member's continuation calls this, under this object's engine lock.
    void on_member_finished(std::size_t member, const Listening& listening) noexcept {
        if (is_finished()) return;
        sleepers_.clear();
        take_outcome(member, listening);
        scheduler->finish_external(*this);
    }

    void follow(Completion& completion, std::size_t member);

protected:
    using ExternalCompletion::ExternalCompletion;

    virtual void take_outcome(std::size_t member, const Listening& listening) noexcept = 0;

    void lock_and_finish(std::size_t member, const Listening& listening = {}) noexcept {
        const std::scoped_lock hold(scheduler->engine_lock());
        on_member_finished(member, listening);
    }

private:
    struct SameRank;
    struct OtherRank;

    std::vector<Progress::Sleeper> sleepers_;  // with the other ranks, whose engines its waiter does not drive
};

struct Follower::SameRank : Continuation {
    SameRank(std::shared_ptr<Follower> waiting, std::size_t position) noexcept
        : follower(std::move(waiting)), member(position) {}

    void on_outcome(Completion& completion) noexcept final { listening = listening_of(completion); }
    void on_finished() noexcept override { follower->on_member_finished(member, listening); }
    bool is_obsolete() const noexcept final { return follower->is_finished(); }

    std::shared_ptr<Follower> follower;
    std::size_t member;
    Listening listening;
};

struct Follower::OtherRank final : SameRank, CallbackJob {
    using SameRank::SameRank;

    void on_finished() noexcept override { post(); }
    void run() noexcept override { follower->lock_and_finish(member, listening); }
};

void Follower::follow(Completion& completion, std::size_t member) {
    if (completion.is_finished()) return lock_and_finish(member, listening_of(completion));
    const auto self = std::static_pointer_cast<Follower>(shared_from_this());
    std::shared_ptr<Continuation> continuation;
    if (completion.scheduler == scheduler) {
        continuation = std::make_shared<SameRank>(self, member);
    } else {
        continuation = std::make_shared<OtherRank>(self, member);
        Progress::Sleeper sleeper = completion.scheduler->attend(completion);
        const std::scoped_lock hold(scheduler->engine_lock());
        if (sleeper && !is_finished()) sleepers_.push_back(std::move(sleeper));
    }
    if (!completion.scheduler->continue_with(completion, std::move(continuation)))
        lock_and_finish(member, listening_of(completion));
}

class AnyMember final : public Follower {
public:
    AnyMember(std::shared_ptr<Scheduler> owner, std::size_t& index) noexcept
        : Follower(std::move(owner)), index_(index) {}

    /// Call it for each member, before following any.
    void depend_on(Completion& member) noexcept {
        if (member.scheduler != scheduler) return;
        dependence = std::max(dependence, dependence_of(member));
        listening_.is_listening |= is_listening(member);
    }

private:
    static constexpr std::size_t none = -1;

    void take_outcome(std::size_t member, const Listening& listening) noexcept override {
        index_ = member;
        listening_.was_in_vain = listening.was_in_vain;
        listening_.orderly_end = listening.orderly_end;
        if (member != none) return;
        failure = Failure::saying(Errc::aborted, "when_any was given up");
        failure->seen = true;  // so that dropping the future logs nothing
    }

    void give_up() noexcept override { lock_and_finish(none); }
    bool is_aborted_when_dropped() const noexcept override { return true; }
    const Listening* listening_of_members() const noexcept override { return &listening_; }

    std::size_t& index_;
    Listening listening_;
};

class FinishedMember final : public Completion {
public:
    explicit FinishedMember(Completion& member) noexcept : listening_(listening_of(member)) {
        scheduler = member.scheduler;
        finished = true;
    }

private:
    const Listening* listening_of_members() const noexcept override { return &listening_; }

    Listening listening_;
};

class Relay final : public Follower {
public:
    explicit Relay(std::shared_ptr<Scheduler> owner, Completion& original) noexcept
        : Follower(std::move(owner)), completion_(original) {}

    Future<> original;

private:
    void take_outcome(std::size_t /*member*/, const Listening& /*listening*/) noexcept override {
        failure = std::move(completion_.failure);
    }
    void give_up() noexcept override { original.abort(); }

    bool cancel() override {
        if (!original.cancel()) return false;
        lock_and_finish(0);
        return true;
    }

    void release() noexcept override {
        original = {};
        Follower::release();
    }

    Completion& completion_;
};

/// A waiter drives the engine of its future's scheduler. A coroutine's is best that of its loop, and any other's that
/// of the member which needs its engine most.
Scheduler& home_among(std::span<Completion* const> members) {
    const Loop* const loop = Loop::running();
    const auto merit = [&](Completion* member) {
        if (member == nullptr) return std::pair(-1, Dependence::outside);
        return std::pair(loop != nullptr && member->scheduler == &loop->scheduler() ? 1 : 0, dependence_of(*member));
    };
    return *std::ranges::max(members, {}, merit)->scheduler;
}

}  // namespace

Future<> follow_first(std::span<Completion* const> members, std::size_t& index) {
    Scheduler& home = home_among(members);
    const auto any = std::make_shared<AnyMember>(home.self().lock(), index);
    for (Completion* const member : members) {
        if (member != nullptr) any->depend_on(*member);
    }
    Future<> future = any->future();
    for (std::size_t member = 0; member < members.size() && !any->is_finished(); ++member) {
        if (members[member] != nullptr) any->follow(*members[member], member);
    }
    return future;
}

Future<> follow_finished(Completion& member) {
    // In a forked child a member may never finish.
    return future_of(member.is_finished() ? new FinishedMember(member) : Completion::ready(nullptr, member.scheduler));
}

Future<> relay(Future<>& original, Scheduler& scheduler) {
    Completion& completion = *Access::completion_of(original);
    const auto stand_in = std::make_shared<Relay>(scheduler.self().lock(), completion);
    stand_in->follow(completion, 0);
    stand_in->original = std::move(original);
    return stand_in->future();
}

}  // namespace tutti::detail
