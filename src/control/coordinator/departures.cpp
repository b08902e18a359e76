#include "control/coordinator/departures.hpp"

#include <algorithm>
#include <utility>

namespace tutti::detail {

namespace {

bool is_same_history(const SetRecord& one, const SetRecord& other) {
    const auto is_same_call = [](const CallRecord& left, const CallRecord& right) {
        return left.sequence == right.sequence && left.digest == right.digest && left.place == right.place;
    };
    return one.begun == other.begun && std::ranges::equal(one.calls, other.calls, is_same_call);
}

}  // namespace

Departures::Novelty Departures::add(int rank, SetRecord record) {
    constexpr std::size_t most_recent = 8;
    Archive& archive = archives_[record.set];
    for (const auto& known : archive.recent) {
        if (!is_same_history(*known, record)) continue;
        archive.records[rank] = known;
        return Novelty::repeats;
    }

    bool agrees = true;
    for (const CallRecord& call : record.calls) {
        agrees &= archive.digests.try_emplace(call.sequence, call.digest).first->second == call.digest;
    }
    record.members = std::vector<int>();  // a copy for each member would take quadratic memory
    if (archive.recent.size() == most_recent) archive.recent.pop_front();
    archive.records[rank] = archive.recent.emplace_back(std::make_shared<SetRecord>(std::move(record)));
    return agrees ? Novelty::adds : Novelty::contradicts;
}

const Records& Departures::records(SetId set) const {
    static const Records none;
    const auto archive = archives_.find(set);
    return archive == archives_.end() ? none : archive->second.records;
}

}  // namespace tutti::detail
