#include "control/succession/journal.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::detail {

Journal::Journal(int size) : size_(size), committed_{0, std::vector<int>(size)} {
    std::iota(committed_.members.begin(), committed_.members.end(), 0);
}

void Journal::on_sent(const Message& message, ControlTime now) {
    if (const auto* request = std::get_if<Reconfigure>(&message)) {
        calls_[request->successor].request = *request;
    } else if (const auto* withdrawal = std::get_if<Withdraw>(&message)) {
        if (const auto call = calls_.find(withdrawal->successor); call != calls_.end())
            call->second.withdrawal = *withdrawal;
    } else if (const auto* link = std::get_if<LinkDown>(&message)) {
        links_down_.push_back(*link);
    } else if (const auto* leave = std::get_if<Leave>(&message)) {
        leave_ = *leave;
    } else if (const auto* failed = std::get_if<SetFailed>(&message)) {
        note_news({*failed, now});
    } else if (const auto* order = std::get_if<MemberOrder>(&message)) {
        note_news({*order, now});
    }
}

void Journal::on_received(const Message& message, ControlTime now) {
    if (const auto* standbys = std::get_if<Standbys>(&message)) {
        for (const auto& [rank, address] : standbys->members) {
            if (!gone_.contains(rank)) members_.try_emplace(rank, address);
            if (rank >= size_) replacements_.try_emplace(rank, address);
        }
    } else if (const auto* gone = std::get_if<Gone>(&message)) {
        members_.erase(gone->rank);
        gone_.try_emplace(gone->rank, *gone);
    } else if (const auto* proposal = std::get_if<ProposeView>(&message)) {
        accepted_.push_back(proposal->view);
    } else if (std::holds_alternative<CommitView>(message) && !accepted_.empty()) {
        committed_ = std::move(accepted_.back());
        accepted_.clear();
    } else if (const auto* outcome = std::get_if<Reconfigured>(&message)) {
        note_outcome(*outcome, now);
    } else if (const auto* last = std::get_if<FinalRecord>(&message)) {
        final_records_.push_back(*last);
    } else if (const auto* failed = std::get_if<SetFailed>(&message)) {
        note_news({*failed, now});
    }
}

void Journal::note_news(News news) {
    if (!members_.empty()) news_.push_back(std::move(news));
}

void Journal::note_outcome(const Reconfigured& outcome, ControlTime now) {
    const auto call = calls_.extract(outcome.successor);
    if (outcome.members.empty()) {
        if (!members_.empty()) failed_calls_.push_back(outcome);
    } else if (call && call.mapped().request.members == outcome.members) {
        note_news({outcome.successor, now});  // a program may admit at every step
    } else {
        note_news({outcome, now});
    }
}

void Journal::on_heartbeat(const Heartbeat& heartbeat) {
    for (News& news : news_) {
        if (!news.passed_on && news.noted < heartbeat.heard) news.passed_on = heartbeat.sent;
    }
    while (!news_.empty() && news_.front().passed_on.value_or(ControlTime::max()) < heartbeat.stable) news_.pop_front();
}

std::vector<Message> Journal::report(std::chrono::milliseconds liveness) {
    StateReport report{.liveness = liveness, .committed = committed_, .accepted = accepted_, .outcomes = failed_calls_};
    for (const auto& [rank, address] : replacements_) report.replacements.push_back({rank, address});

    std::vector<Message> messages(links_down_.begin(), links_down_.end());
    messages.insert(messages.end(), final_records_.begin(), final_records_.end());
    for (const auto& [rank, gone] : gone_) messages.emplace_back(gone);
    for (News& news : news_) {
        news.passed_on.reset();
        if (const auto* outcome = std::get_if<Reconfigured>(&news.content)) report.outcomes.push_back(*outcome);
        if (const auto* successor = std::get_if<SetId>(&news.content)) report.unchanged.push_back(*successor);
        if (const auto* failed = std::get_if<SetFailed>(&news.content)) messages.emplace_back(*failed);
        if (const auto* order = std::get_if<MemberOrder>(&news.content)) messages.emplace_back(*order);
    }
    for (const auto& [successor, call] : calls_) {
        messages.emplace_back(call.request);
        if (call.withdrawal) messages.emplace_back(*call.withdrawal);
    }
    if (leave_) messages.emplace_back(*leave_);
    messages.emplace_back(std::move(report));
    return messages;
}

bool Journal::has_withdrawn_call() const {
    return std::ranges::any_of(calls_, [](const auto& entry) {
        return entry.second.withdrawal || !entry.second.request.fault.message.empty();
    });
}

}  // namespace tutti::detail
