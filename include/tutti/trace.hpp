#pragma once

#include <tutti/detail/standard.hpp>
#include <tutti/export.hpp>

#include <string_view>

namespace tutti {

namespace detail {
struct SpanState;
}

/// Shows its own lifetime in the job's trace, beside the rank's operations:
///
///     const TraceSpan span("backward");
///
/// Spans may nest and overlap, last across `co_await`, and end on another thread. Without a `Runtime` that traces, it
/// does nothing. Of several, it prefers the one whose task or callback this is, and then one that this thread has
/// made. `name` is copied, up to 1,024 bytes.
class TUTTI_API TraceSpan {
public:
    [[nodiscard]] explicit TraceSpan(std::string_view name);
    TraceSpan(TraceSpan&&) noexcept;
    TraceSpan& operator=(TraceSpan&&) noexcept;
    ~TraceSpan();

private:
    std::unique_ptr<detail::SpanState> state_;
};

}  // namespace tutti
