#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "control/rank_loss.hpp"
#include "control/succession/journal.hpp"

namespace tutti::detail {

/// A rank's side of the control plane after start-up, with no socket and no clock. It sends the heartbeats and votes.
/// When it loses its coordinator, it follows the standby of the lowest member that answers, which may be its own.
///
/// A *link* is a connection, named by the rank of the standby that it leads to, or by `first_coordinator`.
class Follower {
public:
    static constexpr int first_coordinator = -1;

    /// None of these calls the follower back.
    class Driver {
    public:
        virtual void open_link(int rank, const std::string& address) = 0;
        virtual void close_link(int link) = 0;
        virtual void send(int link, const Message& message) = 0;

        /// To the rank's logic. A rank that has lost the job gets `Refused`.
        virtual void deliver(Message message) = 0;

        virtual void tell_standby(const Gone& gone) = 0;
        virtual void tell_standby(RankLoss loss) = 0;

    protected:
        ~Driver() = default;
    };

    enum class FirstCoordinator : std::uint8_t {
        in_rank_zero,
        in_launcher,
        in_parent,  ///< In the launcher on this host, which may be paused without harm to the ranks.
    };

    struct Setup {
        int rank = 0;
        int size = 0;  ///< With which the job started.
        std::chrono::milliseconds liveness{};
        FirstCoordinator first = FirstCoordinator::in_launcher;
    };

    /// The link to the first coordinator is open.
    Follower(Driver& driver, const Setup& setup, ControlTime now);

    /// While there is no coordinator, it drops the messages that the rank repeats by itself.
    void send(const Message& message);

    void on_message(int link, Message message, ControlTime now);

    /// The link has closed or could not be made. It `is_refused` if the host says that the standby is no longer there.
    void on_closed(int link, const Fault& cause, bool is_refused, ControlTime now);

    /// Is due at once, and then no sooner than each `tick_period()`.
    void on_tick(ControlTime now);
    ControlTime tick_period() const { return ControlTime(setup_.liveness) / heartbeats_per_liveness; }

    /// The link to the coordinator, unless there is none or its take-over is under way.
    std::optional<int> coordinator() const { return is_in_office_ ? leader_ : std::nullopt; }

    /// Whether the rank has left or is out of the job. All links are then closed.
    bool has_ended() const { return has_ended_; }

private:
    struct Link {
        bool is_open = true;
        bool has_answered = false;
        int unanswered = 0;  ///< Heartbeats.
        int reopened = 0;    ///< Since the last tick.
        ControlTime heard{};
    };

    void take_heartbeat(int link, const Heartbeat& heartbeat);
    void take(Message message);
    void beat(int link);
    void open(int rank);
    void close(int link);
    void on_silence(int link);
    void give_up(RankLoss loss);
    void lose_leader(const Fault& cause);
    bool doubts_leader() const;
    std::optional<int> rank_of_leader() const;
    bool is_candidate(int rank) const;
    std::set<int> first_candidates() const;
    std::set<int> choose_links() const;
    void search();
    void follow(int rank);
    void end(Message last);

    Driver& driver_;
    Setup setup_;
    Journal journal_;
    std::map<int, Link> links_{{first_coordinator, {}}};
    std::optional<int> leader_ = first_coordinator;
    bool is_in_office_ = true;
    std::set<int> given_up_;
    std::string own_link_problem_ = "nothing answers there, as when the process has no open files to spare";
    std::size_t search_width_ = 1;  ///< How many standbys are tried at once.
    ControlTime now_;

    /// Until then no coordinator can have put this rank out. Later, other ranks may seem to have ended only because the
    /// job has gone on without this one.
    ControlTime lease_end_;
    bool has_ended_ = false;
};

/// Why a rank ends whose coordinator has fallen silent, and cannot be replaced.
Fault silent_coordinator(bool is_in_rank_zero);

}  // namespace tutti::detail
