#include "train/named/negotiator.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "train/named/launch.hpp"

namespace tutti::detail::named {

namespace {

using std::chrono::milliseconds;

constexpr std::size_t longest_name = 1024;
constexpr std::string_view breakdown_label = "named collectives have failed";
constexpr std::string_view bell_label = "news of names";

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

/// Call it in a handler.
Error current_error() {
    try {
        throw;
    } catch (const Error& error) {
        return error;
    } catch (const std::exception& error) {
        return {Errc::system, error.what()};
    }
}

}  // namespace

Negotiator::Negotiator(const ProcessSet& set) : set_(set), sets_(set) {
    if (!set.included()) return;
    watchdog_.emplace([this] { return look(); });
    worker_ = start_thread("tutti-named", [this] { work(); });
}

Negotiator::~Negotiator() {
    std::unique_lock hold(mutex_);
    is_closing_ = true;
    const bool is_waiting = !pending_.waiting().empty();
    hold.unlock();
    changed_.notify_one();
    if (is_waiting) give_up("the last NamedCollectives was destroyed while a name waited");
    if (worker_.joinable()) worker_.join();
}

Future<> Negotiator::submit(std::string_view name, const Call& call, const ConstBuffer& in, const Buffer& out) {
    if (!set_.included()) return refused(set_, "was called by a rank that is not a member; ask included() first");
    if (name.empty() || name.size() > longest_name)
        return refused(set_, fmt::format("has a name of {} bytes, but needs 1 to {}", name.size(), longest_name));

    tutti::Promise promise([weak = weak_from_this()] {
        if (const auto negotiator = weak.lock())
            negotiator->give_up("an exception or a destroyed task gave up a named future");
    });
    auto request = std::make_unique<Request>(name, call, in, out, set_, std::move(promise));

    const std::scoped_lock hold(mutex_);
    if (failure_) return failed(failure_);
    if (pending_.contains(name)) {
        return refused(set_, fmt::format("({}) has the name {}, which is still pending on this rank; await that first",
                                         request->claim.place, quote(name)));
    }
    Request& added = *request;
    pending_.add(std::move(request));
    watchdog_->look_by(std::min(added.next_warning, added.deadline));
    announce_news();
    return added.promise.future();
}

Negotiator::Statistics Negotiator::statistics() const {
    const std::scoped_lock hold(mutex_);
    return statistics_;
}

void Negotiator::announce_news() {
    has_news_ = true;
    if (is_listening_) ring();
    changed_.notify_one();
}

void Negotiator::ring() {
    if (bell_) return;
    bell_ = sets_->rounds.send(std::span<const std::byte>(), (set_.rank() + 1) % set_.size(),
                               {.name = bell_label, .timeout = patience()});
}

/// The timeout of a step of agreement. The watchdog acts earlier, unless this rank is leaving and may start nothing.
milliseconds Negotiator::patience() const {
    const auto left = std::chrono::ceil<milliseconds>(pending_.earliest(&Request::deadline) - Clock::now());
    return std::max(left, milliseconds()) + 2 * review_limit;
}

// The worker.

void Negotiator::work() {
    const PrivateSets sets = *sets_;
    try {
        for (bool is_standoff = false; await_news(sets.rounds, is_standoff);) {
            const Verdict verdict = agree(sets.rounds);
            if (!verdict.warning.empty()) log_warning(verdict.warning);
            run(verdict.matches, sets);
            is_standoff = verdict.is_standoff;
        }
    } catch (const std::exception&) {
        break_down(current_error(), sets);
    }
    std::unique_lock hold(mutex_);
    if (!failure_) return;
    const auto requests = pending_.take_all();
    std::optional<Future<>> bell = std::exchange(bell_, std::nullopt);
    is_listening_ = false;
    hold.unlock();
    (void)sets.abort(breakdown_label);
    bell.reset();
    for (const auto& request : requests) request->promise.fail(failure_);
    hold.lock();
    sets_.reset();
}

/// Returns whether to enter a round.
bool Negotiator::await_news(const ProcessSet& rounds, bool is_standoff) {
    std::unique_lock hold(mutex_);
    changed_.wait(hold, [&] { return !pending_.waiting().empty() || failure_ || is_closing_; });
    if (failure_ || pending_.waiting().empty()) return false;
    asking_since_ = Clock::now();
    if (!is_standoff) return true;

    is_listening_ = true;
    if (has_news_) ring();
    const MessageOptions options{.name = bell_label, .timeout = patience()};
    hold.unlock();
    rounds.receive(std::span<std::byte>(), (set_.rank() + set_.size() - 1) % set_.size(), options).get();
    hold.lock();
    ring();
    is_listening_ = false;
    Future<> bell = *std::exchange(bell_, std::nullopt);
    hold.unlock();
    bell.get();
    return true;
}

Verdict Negotiator::agree(const ProcessSet& rounds) {
    std::unique_lock hold(mutex_);
    has_news_ = false;
    const Clock::time_point now = Clock::now();
    std::vector<Entry> entries;
    for (Request* request : pending_.waiting()) {
        Entry& entry = entries.emplace_back(Entry{request});
        if (now >= request->next_warning) entry.lateness = Lateness::stalled;
        if (now >= request->deadline) entry.lateness = Lateness::expired;
    }
    const milliseconds timeout = patience();
    hold.unlock();
    Verdict verdict = agreement_.hold_round(rounds, entries, timeout);
    hold.lock();
    asking_since_.reset();
    for (const Entry& entry : entries) {
        if (entry.lateness != Lateness::stalled) continue;
        entry.request->next_warning = after(Clock::now(), set_.stall_warning());
        watchdog_->look_by(entry.request->next_warning);
    }
    if (verdict.expiry && !failure_) failure_ = std::make_exception_ptr(*verdict.expiry);
    pending_.mark_matched(verdict.matches);
    ++statistics_.rounds;
    if (verdict.was_reviewed) ++statistics_.reviews;
    return verdict;
}

void Negotiator::run(std::span<const Match> matches, const PrivateSets& sets) {
    std::vector<FusedCollective> launches = FusedCollective::start_all(matches, sets);
    {
        const std::scoped_lock hold(mutex_);
        statistics_.collectives += launches.size();
    }
    for (const Match& match : matches) {
        if (match.objection) end({&match.request, 1}, std::make_exception_ptr(*match.objection));
    }
    for (FusedCollective& launch : launches) {
        try {
            launch.finish();
            end(launch.requests(), nullptr);
        } catch (const std::exception&) {
            break_down(current_error(), sets);
        }
    }
}

/// The names are free before the futures finish, so that whoever wakes may submit them again.
void Negotiator::end(std::span<Request* const> requests, const std::exception_ptr& error) {
    std::unique_lock hold(mutex_);
    const auto ended = pending_.take(requests);
    hold.unlock();
    for (const auto& request : ended) error ? request->promise.fail(error) : request->promise.fulfil();
}

// Failures.

void Negotiator::break_down(const Error& error, const PrivateSets& sets) {
    const std::optional<Error> cause = sets.abort(breakdown_label);
    const std::scoped_lock hold(mutex_);
    if (failure_) return;
    failure_ = std::make_exception_ptr(failure_for(error.code() == Errc::aborted && cause ? *cause : error));
}

/// Puts the error of a set in terms of names.
Error Negotiator::failure_for(const Error& error) const {
    const std::vector<int>& blamed = error.ranks();
    const std::vector<std::string_view> names = pending_.waiting_names();
    std::string what = fmt::format("failed: {}", error.what());
    if (error.code() == Errc::timeout && asking_since_ && !blamed.empty()) {
        what = std::ranges::binary_search(blamed, world_rank())
                   ? fmt::format("timed out on another member, which waited for {}", ranks_text(blamed))
                   : "timed out: " + absence_text(blamed, names);
    } else if (!names.empty()) {
        what = fmt::format("failed, with {} pending: {}", names_text(names), error.what());
    }
    return {error.code(), fmt::format("named collectives on {{{}}} {}", runs_text(set_.members()), what), blamed};
}

void Negotiator::give_up(std::string_view reason) {
    std::unique_lock hold(mutex_);
    if (failure_) return;
    const std::string message = fmt::format("named collectives on {{{}}} were aborted by rank {}, where {}",
                                            runs_text(set_.members()), world_rank(), reason);
    failure_ = std::make_exception_ptr(Error(Errc::aborted, message, {world_rank()}));
    const PrivateSets sets = *sets_;
    hold.unlock();
    changed_.notify_one();
    (void)sets.abort(reason);
}

// The watchdog.

/// Late names are news, and the review that they bring says who lacks them. There is none while a member has nothing
/// pending, and then only the set knows which member that is: it says so in its own warning, and in a time-out.
Clock::time_point Negotiator::look() {
    std::unique_lock hold(mutex_);
    if (failure_) return Clock::time_point::max();
    const Clock::time_point now = Clock::now();
    const Clock::time_point deadline = pending_.earliest(&Request::deadline);
    const Clock::time_point due = std::min(deadline, pending_.earliest(&Request::next_warning));
    if (now < due) return due;
    announce_news();
    const Clock::time_point next = now + review_limit / 4;
    if (!asking_since_) return next;

    if (now >= after(std::max(*asking_since_ + review_limit, warned_), set_.stall_warning())) {
        warned_ = now;
        log_warning(fmt::format("{}: the ranks that {} waits for have not submitted {}",
                                stall_text(set_, pending_.earliest(&Request::since)), quote(round_label),
                                names_text(pending_.waiting_names())));
    }
    if (now - review_limit < std::max(deadline, *asking_since_)) return next;

    // A call behind the round fails the set at once, with a time-out that blames the members that are not in the round.
    Future<> alarm = sets_->rounds.barrier({.name = round_label, .timeout = milliseconds(1)});
    hold.unlock();
    try {
        alarm.get();
    } catch (const Error&) {
        return Clock::time_point::max();  // the worker has the same error, or will time out
    }
    return next;
}

}  // namespace tutti::detail::named
