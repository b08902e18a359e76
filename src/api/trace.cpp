#include <tutti/trace.hpp>

#include "collectives/operations/checks.hpp"
#include "trace/recorder.hpp"

namespace tutti {

struct detail::SpanState {
    SpanState(std::shared_ptr<Recorder> target, std::string_view name)
        : recorder(std::move(target)),
          track(recorder->begin({"spans", trace_category::span, name.substr(0, max_name_bytes)})) {}
    SpanState(const SpanState&) = delete;

    ~SpanState() {
        if (!Recorder::is_in_child()) recorder->end(track);
    }

    std::shared_ptr<Recorder> recorder;
    Recorder::Track track;
};

TraceSpan::TraceSpan(std::string_view name) {
    if (auto recorder = detail::Recorder::current())
        state_ = std::make_unique<detail::SpanState>(std::move(recorder), name);
}

TraceSpan::TraceSpan(TraceSpan&&) noexcept = default;
TraceSpan& TraceSpan::operator=(TraceSpan&&) noexcept = default;
TraceSpan::~TraceSpan() = default;

}  // namespace tutti
