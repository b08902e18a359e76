#include "control/coordinator/trace_collector.hpp"

#include <filesystem>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "control/key.hpp"

namespace tutti::detail {

void TraceCollector::set_session(const TraceSession& session) {
    own_path_ = path_ = session.path;
    trace_ = session.trace;
    first_run_ = session.run;
    offset_ = session.offset.value();
    knows_time_ = true;
}

void TraceCollector::answer(const TraceQuery& query, const Reply& reply) try {
    if (query.path.empty()) return reply(TraceAnswer{.asked = query.asked, .time = now(), .knows_time = knows_time_});
    const int run = enrol(query);
    writer_->when_open([reply, run, trace = trace_](const std::string& path, const Error* error) {
        if (error != nullptr) return reply(TraceAnswer{.fault = {error->code(), error->what()}});
        reply(TraceAnswer{.trace = {trace.token, path, trace.origin}, .run = run});
    });
} catch (const Error& error) {
    reply(TraceAnswer{.fault = {error.code(), error.what()}});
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
    if (writer_ && writer_->has_failed()) {
        writer_.reset();
        trace_ = {};
    }
    if (writer_ && path_ != path && !runs_.contains(query.rank)) {
        throw Error(Errc::mismatch, fmt::format("a job has one trace, but rank {} names {} and another {}", query.rank,
                                                quote(path), quote(path_)));
    }
    if (!writer_ && !trace_.token.empty()) {  // a replacement has come to a successor
        continue_trace(trace_, path);
    } else if (!writer_ || path_ != path) {
        runs_.clear();
        first_run_ = 0;
        trace_ = {random_key(), path, now()};
        writer_.emplace([path, token = trace_.token] { return std::make_unique<TraceFile>(path, token); });
    }
    path_ = path;
    return first_run_ + runs_[query.rank]++;
}

void TraceCollector::continue_trace(const TraceIdentity& trace, const std::string& own_path) {
    trace_ = trace;
    path_ = own_path;
    writer_.emplace([trace, own_path] { return std::make_unique<TraceFile>(trace, own_path); });
}

void TraceCollector::take(TraceEvents events, const Reply& reply) {
    if (!writer_ && !has_given_up_ && !events.trace.token.empty()) {
        try {
            continue_trace(events.trace, own_path_.empty() && are_local_ ? events.trace.file : own_path_);
        } catch (const Error& error) {
            has_given_up_ = true;
            log_warning(std::string("the trace ends here: ") + error.what());
        }
    }
    const std::uint64_t number = events.batch.number;
    if (!writer_ || events.trace.token != trace_.token) return reply(TraceAck{number});
    writer_->append(std::move(events.batch), [reply, number](bool has_earlier) {
        reply(TraceAck{.number = number, .lacks_earlier = !has_earlier});
    });
}

void TraceCollector::close() {
    if (writer_) writer_->finish();
    writer_.reset();
}

}  // namespace tutti::detail
