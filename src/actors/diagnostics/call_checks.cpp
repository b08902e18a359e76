#include <tutti/detail/call_checks.hpp>

#include <algorithm>

#include "collectives/operations/signature.hpp"
#include "control/coordinator/mismatch.hpp"

namespace tutti::detail {

std::optional<Error> compare_calls(std::string_view title, std::span<const MemberCall> calls) {
    const auto is_like_first = [&](const MemberCall& call) { return call.fields == calls.front().fields; };
    if (std::ranges::all_of(calls, is_like_first)) return std::nullopt;
    Records records;
    for (const MemberCall& call : calls) {
        const CallRecord record{.digest = is_like_first(call),
                                .operation = std::string(name_of(call.fields.kind)),
                                .fields = field_texts(call.fields),
                                .place = std::string(call.place)};
        records[call.world_rank] = std::make_shared<SetRecord>(SetRecord{.begun = 1, .calls = {record}});
    }
    const Fault fault = find_mismatch(0, {}, records).value().fault;
    const std::string difference = fault.message.substr(fault.message.find(':'));  // without the set's own title
    return Error(fault.code, std::string(title) + difference, fault.ranks);
}

}  // namespace tutti::detail
