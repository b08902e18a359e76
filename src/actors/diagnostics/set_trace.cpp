#include "actors/diagnostics/set_trace.hpp"

#include "base/out_of_memory.hpp"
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

Recorder::Track SetTrace::on_started(const Signature& call, std::uint64_t sequence, std::size_t lane,
                                     std::size_t bytes) const {
    Details details;
    if (is_message(call.kind) && call.root != any_rank)
        details.add(is_receive(call.kind) ? "from" : "to", membership_.members[call.root]);
    if (is_message(call.kind)) details.add("tag", call.number);
    details.add("bytes", static_cast<std::int64_t>(bytes));
    if (const std::string size = call.size_text(); !size.empty()) details.add("elements", size);
    const std::string group = is_message(call.kind) ? "messages" : lane_title(membership_, lane);
    return begin(group, call, sequence, std::move(details));
}

[[gnu::cold, gnu::noinline]] void SetTrace::on_received(Recorder::Track track, int sender, std::size_t bytes) const {
    Details details;
    if_memory_allows([&] { details = Details().add("from", sender).add("bytes", static_cast<std::int64_t>(bytes)); });
    engine_.recorder()->end(track, details);
}

void SetTrace::on_refused(const Signature& call, std::uint64_t sequence, std::string_view error) const {
    engine_.recorder()->end(begin("refused calls", call, sequence, {}), Details().add("error", error));
}

}  // namespace tutti::detail
