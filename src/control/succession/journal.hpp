#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "control/messages.hpp"

namespace tutti::detail {

/// What a rank remembers of its traffic with the coordinator, so that a successor can rebuild the job's state.
///
/// It keeps what stays true: the members, the views, who is gone, and the calls that have failed. It keeps requests
/// until they are answered. Other news is kept only until every member is known to have it.
class Journal {
public:
    explicit Journal(int size);

    /// `now` is no earlier than this rank's latest heartbeat.
    void on_sent(const Message& message, ControlTime now);
    void on_received(const Message& message, ControlTime now);

    /// From a coordinator that is in office.
    void on_heartbeat(const Heartbeat& heartbeat);

    /// The messages for a new coordinator, with the `StateReport` last.
    std::vector<Message> report(std::chrono::milliseconds liveness);

    /// The standbys of the members that are not gone. Empty in a job that ends with its coordinator.
    const std::map<int, std::string>& members() const { return members_; }

    /// Whether the rank waits for the answer to a call that it has given up.
    bool has_withdrawn_call() const;

private:
    struct News {
        std::variant<SetFailed, MemberOrder, Reconfigured, SetId>
            content;  ///< The last as in `StateReport::unchanged`.
        ControlTime noted{};
        std::optional<ControlTime> passed_on{};  ///< By when the coordinator had sent it to all, on its own clock.
    };

    struct Call {
        Reconfigure request{};
        std::optional<Withdraw> withdrawal{};
    };

    void note_news(News news);
    void note_outcome(const Reconfigured& outcome, ControlTime now);

    int size_;
    std::map<int, std::string> members_;
    std::map<int, std::string> replacements_;
    std::map<int, Gone> gone_;
    JobView committed_;
    std::vector<JobView> accepted_;
    std::vector<Reconfigured> failed_calls_;  ///< A member may make such a call at any later time.
    std::vector<FinalRecord> final_records_;
    std::deque<News> news_;
    std::map<SetId, Call> calls_;
    std::vector<LinkDown> links_down_;
    std::optional<Leave> leave_;
};

}  // namespace tutti::detail
