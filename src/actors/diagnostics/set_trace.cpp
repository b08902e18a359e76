// The part of `SetActor` that shows operations in a trace.
#include "actors/sets/set_actor.hpp"
#include "base/text.hpp"
#include "collectives/engine/phase_trace.hpp"

namespace tutti::detail {

namespace {

std::string slice_name(const Signature& call) {
    std::string name(name_of(call.kind));
    if (!call.name().empty()) name.append(" ").append(call.name());
    return name;
}

Details set_details(SetId id, const Membership& membership) {
    Details details;
    details.add("set", runs_text(membership.members)).add("id", fmt::format("{:x}", id));
    return details;
}

}  // namespace

[[gnu::cold, gnu::noinline]] void SetActor::on_turn(Lane& lane) {
    Operation& operation = lane.first();
    if (operation.track != 0) return;
    const Signature& call = operation.sequence == never ? operation.message : history_[operation.sequence];
    Details details = set_details(id_, *membership_);
    if (is_message(call.kind)) {
        details.add(call.kind == Kind::send ? "to" : "from", membership_->members[call.root]);
        details.add("tag", call.number);
    } else {
        details.add("members", membership_->size()).add("number", static_cast<std::int64_t>(operation.sequence));
    }
    details.add("bytes", static_cast<std::int64_t>(operation.bytes)).add("at", place_text(call.where()));
    if (const std::string size = call.size_text(); !size.empty()) details.add("elements", size);

    const std::string group = is_message(call.kind) ? "messages" : lane_title(*membership_, lane.index());
    operation.track = context_.engine.recorder()->begin({group, trace_category::operation, slice_name(call)}, details);
}

void SetActor::trace_refusal(const Signature& call, const Fault& fault) {
    Details details = set_details(id_, *membership_);
    if (!is_message(call.kind))
        details.add("members", membership_->size()).add("number", static_cast<std::int64_t>(history_.end()));
    details.add("at", place_text(call.where()));
    Recorder& recorder = *context_.engine.recorder();
    recorder.end(recorder.begin({"refused calls", trace_category::operation, slice_name(call)}, details),
                 Details().add("error", fault.message));
}

[[gnu::cold, gnu::noinline]] void SetActor::trace_end(Operation& operation) {
    const Details details = operation.failure ? Details().add("error", operation.failure->text()) : Details();
    context_.engine.recorder()->end(std::exchange(operation.track, 0), details);
}

}  // namespace tutti::detail
