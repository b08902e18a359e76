// USR1 and USR2 mean whatever the program says, such as "save now". The launcher passes them on, and the job goes on.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <map>
#include <set>
#include <string>

namespace tutti::detail {

inline constexpr std::array user_signals{SIGUSR1, SIGUSR2};

inline bool is_user_signal(int signal) { return std::ranges::count(user_signals, signal) > 0; }

/// For a process that has no ranks to pass them on to, or none yet. They still reach one that blocks them.
inline void ignore_user_signals() noexcept {
    for (const int signal : user_signals) std::signal(signal, SIG_IGN);
}

/// A scheduler may send one signal to several of the launcher's processes, and it is to be passed on once.
class DuplicateSignals {
public:
    using Clock = std::chrono::steady_clock;

    /// Notes that `receiver` got `signal`. Returns false if that only repeats what another has just got.
    bool is_new(int signal, const std::string& receiver, Clock::time_point now = Clock::now()) {
        Sending& last = last_[signal];
        if (now < last.end && last.receivers.insert(receiver).second) return false;
        last = {now + std::chrono::seconds(1), {receiver}};
        return true;
    }

private:
    struct Sending {
        Clock::time_point end{};
        std::set<std::string> receivers{};
    };

    std::map<int, Sending> last_;
};

}  // namespace tutti::detail
