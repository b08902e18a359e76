#include "actors/diagnostics/set_trace.hpp"

#include "base/text.hpp"
#include "collectives/engine/phase_trace.hpp"

namespace tutti::detail {

Recorder::Track SetTrace::begin(std::string_view group, const Signature& call, std::uint64_t sequence,
                                Details details) const {
    details.add("set", runs_text(membership_.members)).add("id", fmt::format("{:x}", id_));
    if (!is_message(call.kind))
        details.add("members", membership_.size()).add("number", static_cast<std::int64_t>(sequence));
    details.add("at", place_text(call.where()));
    const std::string name = fmt::format("{}{}{}", name_of(call.kind), call.name().empty() ? "" : " ", call.name());
    return engine_.recorder()->begin({group, trace_category::operation, name}, details);
}

[[gnu::cold, gnu::noinline]] void SetTrace::on_started(const Lane& lane, const Signature& call) const {
    Operation& operation = lane.first();
    if (operation.track != 0) return;
    Details details;
    if (operation.is_message())
        details.add(call.kind == Kind::send ? "to" : "from", membership_.members[call.root]).add("tag", call.number);
    details.add("bytes", static_cast<std::int64_t>(operation.bytes));
    if (const std::string size = call.size_text(); !size.empty()) details.add("elements", size);
    const std::string group = operation.is_message() ? "messages" : lane_title(membership_, lane.index());
    operation.track = begin(group, call, operation.sequence, std::move(details));
}

[[gnu::cold, gnu::noinline]] void SetTrace::on_ended(Operation& operation) const {
    const Details details = operation.failure ? Details().add("error", operation.failure->text()) : Details();
    engine_.recorder()->end(std::exchange(operation.track, 0), details);
}

void SetTrace::on_refused(const Signature& call, std::uint64_t sequence, std::string_view error) const {
    engine_.recorder()->end(begin("refused calls", call, sequence, {}), Details().add("error", error));
}

}  // namespace tutti::detail
