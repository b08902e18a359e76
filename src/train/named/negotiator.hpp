// When rounds begin.
//
// A round ends once every member has entered it, and only a member with waiting names does. If a round leaves some
// member with none, nothing can match until that member submits again, so the others enter the next round at once and
// sleep in it. If all members have unmatched names, a change on any member may complete a name. Each then waits for a
// wake-up message from the rank before it, and wakes the rank after it when it gets that message or has a change. So
// rounds never repeat without a change, a change always brings a round, and a member with no waiting name is idle.
#pragma once

#include <tutti/train/named.hpp>

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>

#include "train/named/pending.hpp"
#include "train/named/private_sets.hpp"
#include "train/named/rounds.hpp"
#include "train/named/watchdog.hpp"

namespace tutti::detail::named {

/// One member's named collectives. Its worker thread holds the rounds, runs what they match, and alone ends requests.
/// Any thread may call it.
class Negotiator : public std::enable_shared_from_this<Negotiator> {
public:
    using Statistics = train::NamedCollectives::Statistics;

    explicit Negotiator(const ProcessSet& set);
    ~Negotiator();

    Future<> submit(std::string_view name, const Call& call, const ConstBuffer& in, const Buffer& out);
    Statistics statistics() const;

private:
    // The worker's.
    void work();
    bool await_change(const ProcessSet& rounds, bool all_have_unmatched);
    RoundResult run_round(const ProcessSet& rounds);
    void run(std::span<const Match> matches, const PrivateSets& sets);
    void end(std::span<NamedRequest* const> requests, const std::exception_ptr& error);
    void fail_all(const Error& error, const PrivateSets& sets);

    // The watchdog's.
    Clock::time_point check_deadlines();

    /// Fails everything soon, unless it has failed.
    void abort_all(std::string_view reason, std::exception_ptr cause = nullptr);

    int world_rank() const { return set_.members()[static_cast<std::size_t>(set_.rank())]; }

    // The mutex is held for these.
    void note_change();
    void wake_next();
    std::chrono::milliseconds round_timeout() const;
    Error failure_for(const Error& error) const;

    const ProcessSet set_;  // the user's, which is only asked about itself

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<PrivateSets> sets_;  // dropped after a failure, which frees a member that still waits for this one
    PendingRequests pending_;
    std::exception_ptr failure_;
    Statistics statistics_;
    bool is_closing_ = false;
    bool has_changes_ = false;
    bool is_listening_ = false;
    std::optional<Future<>> wake_up_;                  // sent to the next rank since the last round
    std::optional<Clock::time_point> in_round_since_;  // while the worker listens, or is in a round
    std::string place_;                                // of the oldest waiting name, at that time
    Clock::time_point warned_;                         // of a round that does not end

    Rounds rounds_;
    std::optional<Watchdog> watchdog_;
    std::thread worker_;
};

}  // namespace tutti::detail::named
