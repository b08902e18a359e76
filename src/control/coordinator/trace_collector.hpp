#pragma once

#include <map>
#include <optional>
#include <string>

#include "control/messages.hpp"
#include "trace/clock.hpp"
#include "trace/file.hpp"

namespace tutti::detail {

/// The coordinator's part in a trace: its clock is the trace's, and it writes what the ranks send.
class TraceCollector {
public:
    /// Without `own_path` the ranks name the file, but only if they `are_local`: of this user, on this host.
    TraceCollector(std::string own_path, bool are_local) noexcept
        : own_path_(std::move(own_path)), are_local_(are_local) {}

    TraceAnswer answer(const TraceQuery& query);

    void take(const TraceEvents& events) {
        if (file_) file_->append(events.text);
    }

private:
    int enrol(const TraceQuery& query);

    std::string own_path_;
    bool are_local_;
    bool has_warned_ = false;
    std::optional<TraceFile> file_;
    TraceTime origin_ = 0;
    std::map<int, int> runs_;  // that each rank has begun in this file
};

}  // namespace tutti::detail
