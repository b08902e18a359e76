#include "train/trainer/announcements.hpp"

#include <array>

#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

std::string_view call_for(Intent intent) {
    constexpr std::array calls{
        "join()", "step()",   "step()",    "the classifier's forward()", "the classifier's backward()",
        "save()", "commit()", "backward()"};
    return calls.at(static_cast<std::size_t>(intent));
}

void require_same_call(int rank, const Announcement& call, int other, const Announcement& others_call) {
    if (call.intent != others_call.intent) {
        throw Error(Errc::mismatch,
                    fmt::format("rank {} calls {} where rank {} calls {}", rank, call_for(call.intent), other,
                                call_for(others_call.intent)),
                    {other});
    }
    if (call.rates == others_call.rates) return;
    throw Error(Errc::mismatch,
                fmt::format("ranks {} and {} have different learning rates; change the rates in the trainer's update, "
                            "which also runs on ranks that have joined",
                            rank, other),
                {other});
}

}  // namespace

void Announcements::start(const Announcement& own) {
    if (std::exchange(has_started_, true)) return;
    own_ = own;
    gathered_ = set_.allgather(std::span(&own_, 1), announcements_,
                               {.name = "the trainer's next step() or join()", .timeout = timeout_});
}

Task<> Announcements::exchange(Announcement own, WaitMode mode) {
    start(own);
    has_started_ = false;
    co_await wait_for(gathered_, mode);
    ++count_;
    const bool reduces = std::ranges::count(announcements_, Intent::reduce, &Announcement::intent) > 0;
    int first = -1;
    for (int rank = 0; rank < set_.size(); ++rank) {
        if (announcements_[rank].intent == Intent::join) continue;
        last_active_[rank] = count_;
        if (reduces && announcements_[rank].intent == Intent::step) continue;
        if (first < 0) first = rank;
        require_same_call(set_.members()[first], announcements_[first], set_.members()[rank], announcements_[rank]);
    }
    outcome_ = first < 0 ? own : announcements_[first];
}

std::optional<int> Announcements::last_active(std::span<const int> ranks) const {
    const auto last_round = [&](int rank) { return last_active_[rank]; };
    const auto latest = std::ranges::max_element(ranks, {}, last_round);
    if (last_round(*latest) == last_round(std::ranges::min(ranks, {}, last_round))) return std::nullopt;
    return static_cast<int>(latest - ranks.begin());
}

}  // namespace tutti::train::detail
