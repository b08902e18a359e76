#include "control/coordinator/trace_collector.hpp"

#include <filesystem>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::detail {

TraceAnswer TraceCollector::answer(const TraceQuery& query) try {
    const int run = query.path.empty() ? 0 : enrol(query);
    return {query.asked, trace_now(), origin_, run};
} catch (const Error& error) {
    return {.fault = {error.code(), error.what()}};
}

int TraceCollector::enrol(const TraceQuery& query) {
    if (own_path_.empty() && !are_local_) {
        throw Error(Errc::invalid_argument,
                    fmt::format("rank {} asks for a trace, but on several hosts the file must be given to the process "
                                "that writes it: use `tutti run --trace`, or under another launcher, TUTTI_TRACE",
                                query.rank));
    }
    const std::string& path = own_path_.empty() ? query.path : own_path_;
    // A rank on another host has made the same name absolute in its own folder.
    if (std::filesystem::path(query.path).filename() != std::filesystem::path(path).filename() &&
        !std::exchange(has_warned_, true)) {
        log_warning(
            fmt::format("rank {} names the trace {}, but the job's is {}", query.rank, quote(query.path), quote(path)));
    }
    if (file_ && file_->path() != path && !runs_.contains(query.rank)) {
        throw Error(Errc::mismatch, fmt::format("a job has one trace, but rank {} names {} and another {}", query.rank,
                                                quote(path), quote(file_->path())));
    }
    if (!file_ || file_->path() != path) {
        runs_.clear();
        file_.emplace(path);
        origin_ = trace_now();
    }
    return runs_[query.rank]++;
}

}  // namespace tutti::detail
