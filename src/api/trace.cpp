#include <tutti/trace.hpp>

#include "actors/runtime/process.hpp"
#include "actors/runtime/process_list.hpp"
#include "collectives/operations/checks.hpp"
#include "trace/recorder.hpp"

namespace tutti {

struct detail::SpanState {
    SpanState(std::shared_ptr<Process> owner, std::string_view name)
        : process(std::move(owner)),
          track(process->recorder()->begin({"spans", trace_category::span, name.substr(0, max_name_bytes)})) {}
    SpanState(const SpanState&) = delete;

    ~SpanState() {
        if (!process->scheduler().is_forked)
            process->recorder()->end(track);  // a thread that is gone may hold its lock
    }

    std::shared_ptr<Process> process;
    Recorder::Track track;
};

TraceSpan::TraceSpan(std::string_view name) try {
    if (auto process = detail::current_tracing_process())
        state_ = std::make_unique<detail::SpanState>(std::move(process), name);
} catch (const std::bad_alloc&) {
    detail::throw_out_of_memory();
}

TraceSpan::TraceSpan(TraceSpan&&) noexcept = default;
TraceSpan& TraceSpan::operator=(TraceSpan&&) noexcept = default;
TraceSpan::~TraceSpan() = default;

}  // namespace tutti
