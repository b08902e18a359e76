#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "control/messages.hpp"
#include "trace/clock.hpp"
#include "trace/writer.hpp"

namespace tutti::detail {

/// The coordinator's part in a trace: it tells the trace's time, and has what the ranks send written. A successor goes
/// on with the trace that the ranks' batches name. Only `close` waits for the disk.
class TraceCollector {
public:
    /// Takes an answer to a rank. It may be called on any thread, until `close`.
    using Reply = std::function<void(const Message&)>;

    /// Until there is a path of its own, the ranks name the file, but only if they `are_local`: of this user, on this
    /// host. A standby cannot tell the time until it is told its rank's session.
    TraceCollector(bool are_local, bool is_standby) noexcept : are_local_(are_local), knows_time_(!is_standby) {}

    void set_own_path(std::string path) noexcept { own_path_ = std::move(path); }
    void set_session(const TraceSession& session);

    void answer(const TraceQuery& query, const Reply& reply);
    void take(TraceEvents events, const Reply& reply);

    /// Whether it writes a file that a successor may be unable to reach.
    bool serves_other_hosts() const noexcept { return writer_ && !are_local_; }

    /// Leaves the file to a successor.
    void close();

private:
    int enrol(const TraceQuery& query);
    void continue_trace(const TraceIdentity& trace, const std::string& own_path);
    TraceTime now() const noexcept { return trace_now() + offset_; }

    bool are_local_;
    bool knows_time_;
    TraceTime offset_ = 0;  // of the trace's clock
    std::string own_path_;
    bool has_warned_ = false;

    TraceIdentity trace_;
    std::string path_;  // that the trace was asked for under
    std::optional<TraceWriter> writer_;
    bool has_given_up_ = false;  // for want of a thread
    int first_run_ = 0;
    std::map<int, int> runs_;  // that each rank has begun here
};

}  // namespace tutti::detail
