#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "base/run_clock.hpp"
#include "bootstrap/joining/join.hpp"

namespace tutti::detail {

/// Talks to the coordinator during start-up. Messages that are meant for later go to `ControlSetup`. It
/// throws `Error`.
class BootstrapClient {
public:
    BootstrapClient(Joined& joined, const Settings& settings, bool is_replacement);

    /// Sends this rank's offer, and returns everybody's. While that takes long, it calls `check` twice a second.
    Offers exchange(const Message& offer, const std::function<void()>& check = {});

    /// The same, but it calls `poll` about once a millisecond.
    Offers exchange_while_polling(const Message& offer, const std::function<void()>& poll);

    TraceSession join_trace();

    /// The last round, for the ranks with which the job starts. A rank calls it once it needs nothing more from any
    /// other, so a rank that dies after its own start-up cannot make the start-up of a slower rank fail.
    ///
    /// The coordinator sends its messages to all ranks in one order. A loss that it reports before this round's answer
    /// therefore fails every rank's start-up, and a loss that it reports later fails no rank's.
    void await_all_ready() { exchange(Offer{.is_last = true}); }

    /// For a replacement that has finished its offers.
    Reconfigured await_admission();

    Descriptor await_memory(WakeupSocket& wakeup_socket, std::vector<int> memory_senders);

private:
    using Clock = RunClock;

    template <class T, class Attempt>
    T await(int descriptor, std::chrono::milliseconds limit, std::string_view what, Attempt attempt,
            std::chrono::milliseconds longest_sleep = std::chrono::seconds(1));
    void read_messages();
    void send_heartbeat();
    void throw_if_senders_lost() const;

    Joined& joined_;
    const Settings& settings_;
    bool is_replacement_;
    std::vector<int> memory_senders_;
    Clock::time_point next_heartbeat_;
    int unanswered_heartbeats_ = 0;
    std::optional<Offers> offers_;
    std::optional<Reconfigured> admission_;
    std::optional<TraceAnswer> trace_answer_;
};

}  // namespace tutti::detail
