#include "actors/set_actor.hpp"

#include <algorithm>

#include "actors/arguments.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

using std::chrono::milliseconds;

// A wait that lasts is looked into: the members may disagree so badly that none of their messages meet.
constexpr milliseconds first_inquiry{100};
constexpr milliseconds inquiry_period{1000};

// How long the coordinator gets to find the details of a mismatch.
constexpr milliseconds verdict_limit{3000};

// A collective may still finish on what a departed member has sent. It does so at once, or not at all.
constexpr milliseconds doomed_limit{50};

constexpr milliseconds longest_timeout = std::chrono::years(100);

}  // namespace

SetActor::SetActor(SetHost& host, SetId id, std::shared_ptr<const Membership> membership)
    : host_(host),
      id_(id),
      membership_(std::move(membership)),
      history_(id),
      executor_(host.engine(), *membership_, *this) {}

// The healthy path.

void SetActor::submit(const Call& call, Operation& operation) {
    operation.sequence = history_.end();
    try {
        prepare(operation.pass, call, *membership_);
    } catch (const BadArgument& bad) {
        const std::string what = title(call.kind, operation.sequence, call.name.substr(0, 100), call.where);
        fail({Errc::invalid_argument, fmt::format("{}: rank {} {}", what, world_rank(), bad.what()), {world_rank()}});
    }
    if (operation.sequence >= horizon_) [[unlikely]] {
        operation.failure = failure_;
        operation.finished = true;
        return;
    }
    history_.append(call, first_unfinished());
    operation.set = this;
    operation.timeout = call.timeout.count() > 0 ? std::min(call.timeout, longest_timeout) : host_.settings().timeout;
    next_deadline_ = {};
    unfinished_.push(operation);
    host_.on_begun(operation);
    if (unfinished_.front() == &operation) start_first();
}

void SetActor::start_first() {
    const Operation& operation = *unfinished_.front();
    const Envelope envelope{id_, history_[operation.sequence].digest, static_cast<std::uint32_t>(operation.sequence)};
    executor_.start(operation.pass, envelope);
}

void SetActor::on_pass_done() {
    host_.on_ended(unfinished_.pop());
    if (!unfinished_.empty()) start_first();
}

std::uint64_t SetActor::first_unfinished() const noexcept {
    return unfinished_.empty() ? history_.end() : unfinished_.front()->sequence;
}

// Long waits.

void SetActor::on_tick(RunTime now) {
    now_ = now;
    if (now >= next_deadline_) watch_deadlines();
    if (!unfinished_.empty()) watch_stall();
}

void SetActor::watch_deadlines() {
    next_deadline_ = RunTime::max();
    const Operation* late = unfinished_.find([&](Operation& operation) {
        operation.since = std::min(operation.since, now_);
        next_deadline_ = std::min(next_deadline_, operation.since + operation.timeout);
        return now_ > operation.since + operation.timeout;
    });
    if (late == nullptr) return;
    const std::vector<int> awaited = awaited_ranks();
    std::string message =
        fmt::format("{} timed out on rank {} after {}", title(*late), world_rank(), duration_text(late->timeout));
    if (!awaited.empty()) message += ", waiting for " + ranks_text(awaited);
    fail({Errc::timeout, message, awaited});
}

void SetActor::watch_stall() {
    const Operation& operation = *unfinished_.front();
    Stall& wait = stall();
    if (wait.dissenter && now_ - wait.dissent_since > verdict_limit) {
        return fail({Errc::mismatch,
                     fmt::format("{}: ranks {} and {} disagree on this call or an earlier one", title(operation),
                                 world_rank(), *wait.dissenter),
                     {*wait.dissenter}});
    }
    if (!wait.dissenter && operation.sequence >= doom_.sequence && now_ - wait.since >= doomed_limit) {
        return fail_for_lack_of(doom_.rank);
    }
    if (now_ >= wait.next_inquiry) {
        wait.next_inquiry = now_ + (wait.dissenter ? first_inquiry : std::min(inquiry_period, operation.timeout / 4));
        host_.tell_coordinator(Waiting{id_, membership_->members, operation.sequence});
    }
    if (now_ >= wait.next_warning) {
        wait.next_warning = now_ + host_.settings().stall_warning;
        const std::vector<int> awaited = awaited_ranks();
        if (awaited.empty()) return;
        log(fmt::format("{} has waited {} for {}", title(operation), duration_text(now_ - wait.since),
                        ranks_text(awaited)));
    }
}

SetActor::Stall& SetActor::stall() {
    const Operation& operation = *unfinished_.front();
    if (stall_.sequence != operation.sequence) {
        stall_ = {.sequence = operation.sequence,
                  .since = now_,
                  .next_inquiry = now_ + std::min(first_inquiry, operation.timeout / 4),
                  .next_warning = now_ + host_.settings().stall_warning};
    }
    return stall_;
}

void SetActor::on_absent(const Absent& absent) {
    if (absent.sequence == stall_.sequence) stall_.absent = absent.ranks;
}

/// Those that the coordinator has found absent, or else those that this rank's own transfers wait for.
std::vector<int> SetActor::awaited_ranks() {
    return stall().absent.empty() ? executor_.awaited_peers() : stall().absent;
}

// Failures.

void SetActor::on_pass_snag(const Snag& snag) {
    const std::uint64_t sequence = first_unfinished();
    // A member that finished this call and left, without sending what this rank expects, made a different call.
    if (snag.cause == Snag::Cause::gone && begun_by(*host_.departure_of(snag.peer)) <= sequence) {
        return fail_for_lack_of(snag.peer);
    }
    if (stall().dissenter) return;
    stall().dissenter = snag.peer;
    stall().dissent_since = now_;
    stall().next_inquiry = now_ + first_inquiry;
    host_.tell_coordinator(Waiting{id_, membership_->members, sequence});
}

void SetActor::on_gone(const Gone& gone) {
    if (has_member(gone.rank) && begun_by(gone) < doom_.sequence) doom_ = {begun_by(gone), gone.rank};
}

std::uint64_t SetActor::begun_by(const Gone& gone) const noexcept {
    const auto found = std::ranges::find(gone.begun, id_, &std::pair<SetId, std::uint64_t>::first);
    return found == gone.begun.end() ? 0 : found->second;
}

void SetActor::fail_for_lack_of(int rank) {
    const std::string& reason = host_.departure_of(rank)->reason;
    fail({Errc::peer_lost,
          fmt::format("{} needs rank {}, which {}", title(*unfinished_.front()), rank, reason),
          {rank}});
}

void SetActor::abort(const Operation& operation) {
    const bool is_first_failure = failure_ == nullptr;
    fail({Errc::aborted,
          fmt::format("{} was aborted by rank {}, where an exception or a destroyed task left it unfinished",
                      title(operation), world_rank()),
          {world_rank()}});
    if (is_first_failure) failure_->seen = true;  // this rank has its own reason to report
}

void SetActor::abort() {
    if (!unfinished_.empty()) abort(*unfinished_.front());
}

void SetActor::fail(const Fault& fault) {
    const std::uint64_t horizon = first_unfinished();
    if (horizon >= horizon_) return;
    host_.tell_coordinator(Failed{id_, membership_->members, horizon, fault});
    fail_from(horizon, fault);
}

void SetActor::on_failed(const Failed& failed) {
    if (failed.horizon < horizon_) fail_from(failed.horizon, failed.fault);
}

/// Collectives before `horizon` go on: the member where the error arose has done its part in them. So an error never
/// overtakes an operation that has succeeded elsewhere.
void SetActor::fail_from(std::uint64_t horizon, const Fault& fault) {
    if (!failure_) failure_ = Failure::of(Error(fault.code, fault.message, fault.ranks));
    horizon_ = horizon;
    if (first_unfinished() >= horizon) executor_.cancel();
    host_.engine().exchange().refuse(id_, static_cast<std::uint32_t>(horizon));
    Queue<Operation> operations(std::move(unfinished_));
    while (!operations.empty()) {
        Operation& operation = operations.pop();
        if (operation.sequence < horizon) {
            unfinished_.push(operation);
        } else {
            operation.failure = failure_;
            host_.on_ended(operation);
        }
    }
}

// Words.

bool SetActor::has_member(int world_rank) const noexcept {
    return std::ranges::binary_search(membership_->members, world_rank);
}

std::string SetActor::title(Kind kind, std::uint64_t sequence, std::string_view name,
                            const std::source_location& where) const {
    return fmt::format("{} #{}{}{} on {{{}}} ({})", name_of(kind), sequence, name.empty() ? "" : " ",
                       name.empty() ? "" : quote(name), runs_text(membership_->members), place_text(where));
}

std::string SetActor::title(const Operation& operation) const {
    const Signature& signature = history_[operation.sequence];
    return title(signature.kind, operation.sequence, signature.name, signature.where);
}

SetRecord SetActor::answer(const Inquire& inquiry) const {
    return record(inquiry.history ? 0 : inquiry.sequence, inquiry.sequence + 1);
}

SetRecord SetActor::final_record() const { return record(0, history_.end()); }

SetRecord SetActor::record(std::uint64_t from, std::uint64_t to) const {
    constexpr std::uint64_t most_calls = 256;
    SetRecord record{.set = id_, .members = membership_->members, .begun = history_.end()};
    to = std::min(to, history_.end());
    for (std::uint64_t at = std::max({from, history_.begin(), to - std::min(to, most_calls)}); at < to; ++at) {
        record.calls.push_back(history_[at].record(at));
    }
    return record;
}

}  // namespace tutti::detail
