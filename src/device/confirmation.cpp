#include "device/confirmation.hpp"

#include <algorithm>
#include <array>

#include "collectives/operations/plain_arguments.hpp"

namespace tutti::detail::gpu {

namespace {

/// A number and its complement, whose minima over the members are the number's least and greatest value.
struct Range {
    explicit Range(std::uint64_t own) noexcept : least(own), complement(~own) {}

    bool is_one_value() const noexcept { return least == ~complement; }

    std::uint64_t least;
    std::uint64_t complement;
};

/// A digest continues those of the set's earlier calls, so the last one stands for the batch.
struct Report {
    Range kernels;
    Range last_digest;
};

}  // namespace

Coroutine confirm_batch(SetDevices& set, SetDevices::LaneQueue& lane, StepRunner& runner) {
    std::size_t count = std::min<std::size_t>(lane.queue->ended() - lane.confirmed, lane.digests.size());
    if (!set.are_lanes_healthy()) co_await std::suspend_always();  // a graph's kernels may be of any lane

    // The first call's signature travels with the allreduce itself. A second round follows if the counts differed.
    for (bool is_agreed = false; !is_agreed;) {
        Report report{Range(count), Range(lane.digests[count - 1])};
        const CollectiveArguments round =
            reducing(whole_arguments(Collective::allreduce, {&report, &report, sizeof(std::uint64_t)}, 4),
                     {ElementType::uint64, Op::min, 1, 1, set.membership.size()});
        co_await runner.run(round);
        count = report.kernels.least;
        // Where the digests differ, the calls go one at a time, and the one at fault will be first.
        if (report.kernels.is_one_value() && !report.last_digest.is_one_value()) count = 1;
        is_agreed = count == 1 || report.kernels.is_one_value();
    }
    lane.confirmed += count;
    lane.digests.erase(lane.digests.begin(), lane.digests.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace tutti::detail::gpu
