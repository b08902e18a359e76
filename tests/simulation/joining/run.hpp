#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bootstrap/store_entry.hpp"
#include "control/connecting.hpp"
#include "outcomes.hpp"
#include "surroundings.hpp"

namespace tutti::detail::simulation::joins {

/// The ranks of a plan on their way through the first round of start-up, in steps whose order the caller chooses.
///
/// The decisions are those of the real `StoreEntry`, `JoinAttempts`, `ConnectAttempts`, handshake and `Coordinator`.
/// This class stands in for the blocking loops around them, in `Rendezvous`, `Connection` and `CoordinatorLease`.
/// Its calls throw `Violation`.
class Run {
public:
    struct Event {
        int role = 0;
        bool dies = false;  ///< Otherwise it takes its next step.
    };

    Run(const Plan& plan, bool logs);

    std::vector<Event> possible_events() const;
    void apply(Event event);

    /// At most `longest_wait`, since the coordinators get one tick.
    void pass(Time time);
    static constexpr Time longest_wait = 500ms;

    /// How long it is until a rank that sleeps can go on, or `longest_wait`.
    Time time_to_wake() const;

    /// What is left of the plan's.
    Time lateness() const { return lateness_; }

    bool is_over() const;

    /// Runs with the same digest go on alike.
    std::uint64_t state() const;

private:
    /// Named after a rank's next step.
    enum class Stage : std::uint8_t { begin, publish, read, dial, give_up_dialling, greet, ask, hear, leave, ended };

    struct Rank {
        Rank(int number, const Role& played, std::optional<std::string>& store_entry, Time store_delay)
            : index(number), role(played), store(store_entry, played.trouble, store_delay) {}

        int index;
        Role role;
        SimulatedStore store;
        Stage stage = Stage::begin;
        Time began{};
        Time ready{};  ///< It sleeps, or is in a call of the store, until then.
        std::uint64_t history = 0;

        std::optional<JoinAttempts> attempts;
        std::optional<StoreEntry> entry;
        std::string own_address;  ///< Of the coordinator that it holds.
        ContactInfo contact;
        std::optional<ConnectAttempts> dialling;
        Time dialling_deadline{};

        Listener* peer = nullptr;  ///< Null once the connection has ended.
        ClientId client = 0;
        bool can_encrypt = false;
        std::optional<Message> answer;
        Time next_check{};
    };

    bool can_step(const Rank& rank) const;
    void step(Rank& rank);
    void begin(Rank& rank);
    void publish(Rank& rank);
    void next_attempt(Rank& rank);
    void read(Rank& rank);
    void start_dialling(Rank& rank, std::chrono::milliseconds limit);
    void dial(Rank& rank);
    void end_round(Rank& rank);
    void hear(Rank& rank);
    void end(Rank& rank);

    void send(Rank& rank, Message message);
    void hang_up(Rank& rank);
    void close(const std::string& address, bool has_died);
    void deliver(Listener& listener);

    Invitation invitation_of(const Rank& rank) const;
    RunClock::time_point clock() const { return RunClock::time_point(now_); }

    const Plan& plan_;
    bool logs_;
    Time now_{};
    Time lateness_;
    Outcomes outcomes_;
    std::map<int, std::optional<std::string>> entries_;  // by place
    std::map<int, SpentInvitations> spent_;              // by process
    std::map<std::string, Listener> listeners_;          // by address
    std::deque<Rank> ranks_;
};

}  // namespace tutti::detail::simulation::joins
