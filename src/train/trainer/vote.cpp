#include "train/trainer/vote.hpp"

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

void Vote::open(const Ballot& own) {
    if (std::exchange(is_open_, true)) return;
    own_ = own;
    gathered_ = set_.allgather(std::span(&own_, 1), ballots_, {.name = "the trainer's next step() or join()"});
}

Task<Ballot> Vote::hold(Ballot own, Waiting waiting) {
    open(own);
    is_open_ = false;
    co_await wait_for(gathered_, waiting);
    ++count_;
    const bool reduces = std::ranges::count(ballots_, Intent::reduce, &Ballot::intent) > 0;
    int speaker = -1;
    for (int rank = 0; rank < set_.size(); ++rank) {
        if (ballots_[rank].intent == Intent::follow) continue;
        last_active_[rank] = count_;
        if (reduces && ballots_[rank].intent == Intent::step) continue;
        if (speaker < 0) speaker = rank;
        if (ballots_[rank].intent == ballots_[speaker].intent) continue;
        const int other = set_.members()[rank];
        throw Error(Errc::mismatch,
                    fmt::format("rank {} calls {} where rank {} calls {}", set_.members()[speaker],
                                call_for(ballots_[speaker].intent), other, call_for(ballots_[rank].intent)),
                    {other});
    }
    co_return speaker < 0 ? own : ballots_[speaker];
}

std::optional<int> Vote::last_active(std::span<const int> ranks) const {
    const auto last_vote = [&](int rank) { return last_active_[rank]; };
    const auto latest = std::ranges::max_element(ranks, {}, last_vote);
    if (last_vote(*latest) == last_vote(std::ranges::min(ranks, {}, last_vote))) return std::nullopt;
    return static_cast<int>(latest - ranks.begin());
}

void Vote::forget_activity() noexcept { std::ranges::fill(last_active_, 0); }

}  // namespace tutti::train::detail
