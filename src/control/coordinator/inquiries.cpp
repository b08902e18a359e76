#include "control/coordinator/inquiries.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr std::chrono::milliseconds answer_timeout{300};
constexpr std::chrono::seconds longest_lingering{60};

}  // namespace

void Inquiries::Inquiry::note(int rank, std::shared_ptr<const SetRecord> record) {
    const CallRecord* const call = find_call(*record, subject.sequence);
    if (call != nullptr) {
        differs |= call->digest != digest.value_or(call->digest);
        digest = digest.value_or(call->digest);
    }
    // A member that runs ahead may have forgotten the call since it last answered.
    auto& known = records[rank];
    if (call != nullptr || !known || find_call(*known, subject.sequence) == nullptr) known = std::move(record);
}

void Inquiries::ask(int rank, const Waiting& waiting, ControlTime now) {
    if (failures_.has_failed(waiting.set, waiting.sequence)) return;

    const auto [id, is_new] = ids_.try_emplace({waiting.set, waiting.sequence}, next_id_);
    const auto entry =
        is_new ? inquiries_.emplace(next_id_++, Inquiry{.subject = waiting}).first : inquiries_.find(id->second);

    Inquiry& inquiry = entry->second;
    inquiry.askers.insert(rank);
    if (is_new) {
        for (const auto& [member, record] : departures_.records(waiting.set)) inquiry.note(member, record);
    }
    if (is_new || inquiry.stage == Stage::lingering) inquire(entry, Stage::asking, now);
    advance(entry, now);
}

void Inquiries::answer(int rank, Answer answer, ControlTime now) {
    const auto entry = inquiries_.find(answer.inquiry);
    // An answer to an earlier coordinator may have any number.
    if (entry == inquiries_.end() || entry->second.subject.set != answer.record.set) return;

    answer.record.members = std::vector<int>();  // a copy for each member would take quadratic memory
    entry->second.unanswered.erase(rank);
    entry->second.note(rank, std::make_shared<SetRecord>(std::move(answer.record)));
    advance(entry, now);
}

void Inquiries::gone(int rank, ControlTime now) {
    for (auto entry = inquiries_.begin(); entry != inquiries_.end();) {
        Inquiry& inquiry = entry->second;
        inquiry.unanswered.erase(rank);
        const Records& departed = departures_.records(inquiry.subject.set);
        if (const auto record = departed.find(rank); record != departed.end()) inquiry.note(rank, record->second);
        advance(entry++, now);
    }
}

void Inquiries::tick(ControlTime now) {
    // Advancing an inquiry whose deadline is past either ends it or gives it a later one.
    while (!deadlines_.empty() && deadlines_.begin()->first <= now)
        advance(inquiries_.find(deadlines_.begin()->second), now);
}

void Inquiries::enter(Entry entry, Stage stage, ControlTime deadline) {
    auto& [id, inquiry] = *entry;
    if (std::exchange(inquiry.stage, stage) == Stage::lingering) --lingering_;
    if (stage == Stage::lingering) ++lingering_;
    deadlines_.erase({std::exchange(inquiry.deadline, deadline), id});
    deadlines_.emplace(deadline, id);
}

void Inquiries::erase(Entry entry) {
    const auto& [id, inquiry] = *entry;
    if (inquiry.stage == Stage::lingering) --lingering_;
    deadlines_.erase({inquiry.deadline, id});
    ids_.erase({inquiry.subject.set, inquiry.subject.sequence});
    inquiries_.erase(entry);
}

void Inquiries::inquire(Entry entry, Stage stage, ControlTime now) {
    auto& [id, inquiry] = *entry;
    const Waiting& subject = inquiry.subject;
    enter(entry, stage, now + answer_timeout);
    for (const int member : subject.members) {
        if (membership_.is_present(member)) inquiry.unanswered.insert(member);
    }
    membership_.send(subject.members, Inquire{id, subject.set, subject.sequence, stage == Stage::collecting_histories});
}

void Inquiries::advance(Entry entry, ControlTime now) {
    if (entry->second.differs && entry->second.stage != Stage::collecting_histories) {
        // Under a new id, so that an answer that is on its way is not taken for a history.
        auto node = inquiries_.extract(entry);
        const Waiting& subject = node.mapped().subject;
        deadlines_.erase({node.mapped().deadline, node.key()});
        node.key() = ids_.at({subject.set, subject.sequence}) = next_id_++;
        entry = inquiries_.insert(std::move(node)).position;
        inquire(entry, Stage::collecting_histories, now);
    }

    Inquiry& inquiry = entry->second;
    if (!inquiry.unanswered.empty() && now < inquiry.deadline) return;

    if (inquiry.stage == Stage::collecting_histories) {
        const auto failed = find_mismatch(inquiry.subject.set, inquiry.subject.members, inquiry.records);
        if (failed) failures_.announce(*failed);
    } else if (inquiry.stage == Stage::asking) {
        report_absent(inquiry);
        if (!inquiry.unanswered.empty()) return enter(entry, Stage::lingering, now + longest_lingering);
    }
    erase(entry);
}

void Inquiries::report_absent(Inquiry& inquiry) {
    const Waiting& subject = inquiry.subject;
    Absent absent{subject.set, subject.sequence};
    for (const int member : subject.members) {
        if (inquiry.askers.contains(member)) continue;
        const auto record = inquiry.records.find(member);
        const bool has_arrived = record != inquiry.records.end() && record->second->begun > subject.sequence;
        if (!has_arrived || inquiry.unanswered.contains(member)) absent.ranks.push_back(member);
    }
    membership_.send(std::vector(inquiry.askers.begin(), inquiry.askers.end()), std::move(absent));
    inquiry.askers.clear();
}

}  // namespace tutti::detail
