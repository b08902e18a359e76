#include "train/trainer/announcements.hpp"

#include <algorithm>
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

}  // namespace

void Announcements::open(const Announcement& own) {
    if (std::exchange(is_open_, true)) return;
    own_ = own;
    gathered_ = set_.allgather(std::span(&own_, 1), announcements_, {.name = "the trainer's next step() or join()"});
}

Task<Announcement> Announcements::hold(Announcement own, WaitMode mode) {
    open(own);
    is_open_ = false;
    co_await wait_for(gathered_, mode);
    ++count_;
    const bool reduces = std::ranges::count(announcements_, Intent::reduce, &Announcement::intent) > 0;
    int first = -1;
    for (int rank = 0; rank < set_.size(); ++rank) {
        if (announcements_[rank].intent == Intent::follow) continue;
        last_active_[rank] = count_;
        if (reduces && announcements_[rank].intent == Intent::step) continue;
        if (first < 0) first = rank;
        if (announcements_[rank].intent == announcements_[first].intent) continue;
        const int other = set_.members()[rank];
        throw Error(Errc::mismatch,
                    fmt::format("rank {} calls {} where rank {} calls {}", set_.members()[first],
                                call_for(announcements_[first].intent), other, call_for(announcements_[rank].intent)),
                    {other});
    }
    co_return first < 0 ? own : announcements_[first];
}

std::optional<int> Announcements::last_active(std::span<const int> ranks) const {
    const auto last_round = [&](int rank) { return last_active_[rank]; };
    const auto latest = std::ranges::max_element(ranks, {}, last_round);
    if (last_round(*latest) == last_round(std::ranges::min(ranks, {}, last_round))) return std::nullopt;
    return static_cast<int>(latest - ranks.begin());
}

void Announcements::forget_activity() noexcept { std::ranges::fill(last_active_, 0); }

}  // namespace tutti::train::detail
