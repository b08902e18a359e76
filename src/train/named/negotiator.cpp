#include "train/named/negotiator.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "train/common/errors.hpp"
#include "train/named/fused_collective.hpp"

namespace tutti::detail::named {

namespace {

using std::chrono::milliseconds;

constexpr std::size_t longest_name = 1024;
constexpr std::string_view failure_reason = "named collectives have failed";
constexpr std::string_view wake_up_label = "wake-up for new names";

// How long a late name waits for a review, before it is taken that some member is not in the rounds.
constexpr milliseconds review_limit{500};

Future<> failed(std::exception_ptr error) {
    tutti::Promise promise;
    promise.fail(std::move(error));
    return promise.future();
}

Future<> refused(const ProcessSet& set, std::string_view reason) {
    const std::string message = fmt::format("a named collective on {{{}}} {}", runs_text(set.members()), reason);
    return failed(std::make_exception_ptr(Error(Errc::invalid_argument, message)));
}

/// The error that `describe` returns, unless there is no memory for its text.
std::exception_ptr exception_from(const auto& describe) try {
    return std::make_exception_ptr(describe());
} catch (const std::bad_alloc&) {
    return out_of_memory_error();
}

}  // namespace

Negotiator::Negotiator(const ProcessSet& set) : set_(set), sets_(set) {
    if (!set.included()) return;
    watchdog_.emplace([this] { return check_deadlines(); });
    worker_ = start_thread("tutti-named", [this] { work(); });
}

Negotiator::~Negotiator() {
    std::unique_lock hold(mutex_);
    is_closing_ = true;
    const bool is_waiting = pending_.oldest() != nullptr;
    hold.unlock();
    changed_.notify_one();
    if (is_waiting) abort_all("the last NamedCollectives was destroyed while a name waited");
    if (worker_.joinable()) worker_.join();
}

Future<> Negotiator::submit(std::string_view name, const Call& call, const ConstBuffer& in, const Buffer& out) {
    if (!set_.included()) return refused(set_, "was called by a rank that is not a member; ask included() first");
    if (name.empty() || name.size() > longest_name)
        return refused(set_, fmt::format("has a name of {} bytes, but needs 1 to {}", name.size(), longest_name));

    tutti::Promise promise([weak = weak_from_this()] {
        if (const auto negotiator = weak.lock())
            negotiator->abort_all("an exception or a destroyed task gave up a named future");
    });
    auto request = std::make_unique<NamedRequest>(name, call, in, out, set_, std::move(promise));

    Future<> future;  // if anything throws once the request is pending, this gives it up after the mutex is free
    const std::scoped_lock hold(mutex_);
    if (failure_) return failed(failure_);
    if (pending_.contains(name)) {
        return refused(set_, fmt::format("({}) has the name {}, which is still pending on this rank; await that first",
                                         request->submission.place, quote(name)));
    }
    NamedRequest& added = *request;
    pending_.add(std::move(request));
    future = added.promise.future();
    watchdog_->wake_by(std::min(added.next_warning, added.deadline));
    note_change();
    return future;
}

Negotiator::Statistics Negotiator::statistics() const {
    const std::scoped_lock hold(mutex_);
    return statistics_;
}

void Negotiator::note_change() {
    has_changes_ = true;
    if (is_listening_) wake_next();
    changed_.notify_one();
}

void Negotiator::wake_next() {
    if (wake_up_) return;
    wake_up_ = sets_->rounds.send(std::span<const std::byte>(), (set_.rank() + 1) % set_.size(),
                                  {.name = wake_up_label, .timeout = round_timeout()}, Where(place_));
}

/// The timeout of a step of agreement. The watchdog acts earlier, unless this rank is leaving and may start nothing.
milliseconds Negotiator::round_timeout() const {
    const auto left = std::chrono::ceil<milliseconds>(pending_.earliest_deadline() - Clock::now());
    return std::max(left, milliseconds()) + 2 * review_limit;
}

// The worker.

void Negotiator::work() {
    const PrivateSets sets = *sets_;
    try {
        for (bool all_have_unmatched = false; await_change(sets.rounds, all_have_unmatched);) {
            const RoundResult result = run_round(sets.rounds);
            if (!result.warning.empty()) log_warning(result.warning);
            run(result.matches, sets);
            all_have_unmatched = result.all_have_unmatched;
        }
    } catch (const std::exception&) {
        fail_all(train::detail::as_error(std::current_exception()), sets);
    }
    std::unique_lock hold(mutex_);
    if (!failure_) return;
    const auto requests = pending_.take_all();
    std::optional<Future<>> wake_up = std::exchange(wake_up_, std::nullopt);
    is_listening_ = false;
    hold.unlock();
    (void)sets.abort(failure_reason);
    wake_up.reset();
    for (const auto& [name, request] : requests) request->promise.fail(failure_);
    hold.lock();
    sets_.reset();
}

/// Returns whether to enter a round.
bool Negotiator::await_change(const ProcessSet& rounds, bool all_have_unmatched) {
    std::unique_lock hold(mutex_);
    changed_.wait(hold, [&] { return pending_.oldest() != nullptr || failure_ || is_closing_; });
    if (failure_ || pending_.oldest() == nullptr) return false;
    in_round_since_ = Clock::now();
    place_ = pending_.oldest()->submission.place;
    if (!all_have_unmatched) return true;

    is_listening_ = true;
    if (has_changes_) wake_next();
    const MessageOptions options{.name = wake_up_label, .timeout = round_timeout()};
    hold.unlock();
    rounds.receive(std::span<std::byte>(), (set_.rank() + set_.size() - 1) % set_.size(), options, Where(place_)).get();
    hold.lock();
    wake_next();
    is_listening_ = false;
    Future<> wake_up = *std::exchange(wake_up_, std::nullopt);
    hold.unlock();
    wake_up.get();
    return true;
}

RoundResult Negotiator::run_round(const ProcessSet& rounds) {
    std::unique_lock hold(mutex_);
    has_changes_ = false;
    const std::vector<RoundEntry> entries = pending_.round_entries(Clock::now());
    const Where where = pending_.oldest()->where();
    const milliseconds timeout = round_timeout();
    hold.unlock();
    RoundResult result = rounds_.hold_round(rounds, entries, timeout, where);
    hold.lock();
    in_round_since_.reset();
    for (const RoundEntry& entry : entries) {
        if (entry.lateness != Lateness::stalled) continue;
        pending_.put_off_warning(*entry.request, after(Clock::now(), set_.stall_warning()));
        watchdog_->wake_by(entry.request->next_warning);
    }
    if (result.expiry && !failure_) failure_ = std::make_exception_ptr(*result.expiry);
    pending_.end_round(entries, result);
    ++statistics_.rounds;
    if (result.was_reviewed) ++statistics_.reviews;
    return result;
}

void Negotiator::run(std::span<const Match> matches, const PrivateSets& sets) {
    std::vector<FusedCollective> collectives = FusedCollective::start_all(matches, sets);
    {
        const std::scoped_lock hold(mutex_);
        statistics_.collectives += collectives.size();
    }
    for (const Match& match : matches) {
        if (match.error) end({&match.request, 1}, std::make_exception_ptr(*match.error));
    }
    for (FusedCollective& collective : collectives) {
        try {
            collective.finish();
            end(collective.requests(), nullptr);
        } catch (const std::exception&) {
            fail_all(train::detail::as_error(std::current_exception()), sets);
        }
    }
}

/// The names are free before the futures finish, so that whoever wakes may submit them again.
void Negotiator::end(std::span<NamedRequest* const> requests, const std::exception_ptr& error) {
    std::unique_lock hold(mutex_);
    const auto ended = pending_.take(requests);
    hold.unlock();
    for (const auto& request : ended) error ? request->promise.fail(error) : request->promise.fulfil();
}

// Failures.

void Negotiator::fail_all(const Error& error, const PrivateSets& sets) {
    const std::optional<Error> cause = sets.abort(failure_reason);
    const std::scoped_lock hold(mutex_);
    if (failure_) return;
    failure_ = exception_from([&] { return failure_for(error.code() == Errc::aborted && cause ? *cause : error); });
}

/// Puts the error of a set in fields of names.
Error Negotiator::failure_for(const Error& error) const {
    const std::vector<int>& blamed = error.ranks();
    const std::vector<std::string_view> names = pending_.waiting_names();
    std::string what = fmt::format("failed: {}", error.what());
    if (error.code() == Errc::timeout && in_round_since_ && !blamed.empty()) {
        what = std::ranges::binary_search(blamed, world_rank())
                   ? fmt::format("timed out on another member, which waited for {}", ranks_text(blamed))
                   : "timed out: " + absence_text(blamed, names);
    } else if (!names.empty()) {
        what = fmt::format("failed, with {} pending: {}", names_text(names), error.what());
    }
    return {error.code(), fmt::format("named collectives on {{{}}} {}", runs_text(set_.members()), what), blamed};
}

void Negotiator::abort_all(std::string_view reason, std::exception_ptr cause) {
    std::unique_lock hold(mutex_);
    if (failure_) return;
    failure_ = cause ? std::move(cause) : exception_from([&] {
        const std::string message = fmt::format("named collectives on {{{}}} were aborted by rank {}, where {}",
                                                runs_text(set_.members()), world_rank(), reason);
        return Error(Errc::aborted, message, {world_rank()});
    });
    const PrivateSets sets = *sets_;
    hold.unlock();
    changed_.notify_one();
    (void)sets.abort(reason);
}

// The watchdog.

/// A late name counts as a change, and the review that follows says who lacks it. No round ends while a member has
/// nothing pending, and then only the set knows which member that is: it says so in its own warning, and in a time-out.
Clock::time_point Negotiator::check_deadlines() try {
    std::unique_lock hold(mutex_);
    if (failure_) return Clock::time_point::max();
    const Clock::time_point now = Clock::now();
    const Clock::time_point deadline = pending_.earliest_deadline();
    const Clock::time_point due = std::min(deadline, pending_.earliest_warning());
    if (now < due) return due;
    note_change();
    const Clock::time_point next = now + review_limit / 4;
    if (!in_round_since_) return next;

    if (now >= after(std::max(*in_round_since_ + review_limit, warned_), set_.stall_warning())) {
        warned_ = now;
        log_warning(fmt::format("{}: the ranks that {} waits for have not submitted {}",
                                stall_text(set_, pending_.oldest()->since), quote(round_label),
                                names_text(pending_.waiting_names())));
    }
    if (now - review_limit < std::max(deadline, *in_round_since_)) return next;

    // A call behind the round fails the set at once, with a time-out that blames the members that are not in the round.
    Future<> alarm = sets_->rounds.barrier({.name = round_label, .timeout = milliseconds(1)}, Where(place_));
    hold.unlock();
    try {
        alarm.get();
    } catch (const Error&) {
        return Clock::time_point::max();  // the worker has the same error, or will time out
    }
    return next;
} catch (const std::exception&) {
    abort_all(failure_reason, current_own_exception());
    return Clock::time_point::max();
}

}  // namespace tutti::detail::named
