#include "train/trainer/vote.hpp"

#include <array>

#include "base/text.hpp"

namespace tutti::train::detail {

namespace {

std::string_view call_for(Intent intent) {
    constexpr std::array calls{
        "join()", "step()",  "step()", "the classifier's forward()", "the classifier's backward()",
        "save()", "commit()"};
    return calls.at(static_cast<std::size_t>(intent));
}

}  // namespace

void Vote::open(const Ballot& own) {
    if (std::exchange(is_open_, true)) return;
    own_ = own;
    gathered_ = set_.allgather(std::span(&own_, 1), ballots_, {.name = "the trainer's next step() or join()"});
}

Task<Ballot> Vote::hold(Ballot own) {
    open(own);
    is_open_ = false;
    co_await gathered_;
    int speaker = -1;
    for (int rank = 0; rank < set_.size(); ++rank) {
        if (ballots_[rank].intent == Intent::follow) continue;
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

}  // namespace tutti::train::detail
