#pragma once

#include <map>

#include "base/text.hpp"
#include "control/coordinator/failures.hpp"

namespace tutti::detail {

/// Fails a set whose members have listed each other in different orders. Their digests differ too, but those are
/// compared only where frames meet, and a message that goes to the wrong rank meets nothing.
class MemberOrders {
public:
    explicit MemberOrders(Failures& failures) : failures_(failures) {}

    void note(int rank, const MemberOrder& order) {
        const auto entry = orders_.try_emplace(order.set, First{rank, order.members}).first;
        First& first = entry->second;
        if (first.members != order.members) {
            const std::string message =
                fmt::format("the members of an ordered_subset are in the order {{{}}} on rank {} but {{{}}} on rank {}",
                            runs_text(first.members), first.rank, runs_text(order.members), rank);
            failures_.announce({order.set, order.members, 0, {Errc::mismatch, message, {first.rank, rank}}});
        }
        if (++first.heard == first.members.size()) orders_.erase(entry);
    }

private:
    struct First {
        int rank;
        std::vector<int> members;
        std::size_t heard = 0;
    };

    Failures& failures_;
    std::map<SetId, First> orders_;  // until all members have spoken
};

}  // namespace tutti::detail
