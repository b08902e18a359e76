#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "actors/diagnostics/run_time.hpp"
#include "control/messages.hpp"

namespace tutti::detail {

/// What the ranks that this one waits for are doing instead, as they have told the coordinator.
class PeerStatuses {
public:
    /// Asks about the first few of `ranks`, unless that was done within `period`.
    void request(std::span<const int> ranks, RunTime now, RunTime period);

    /// The query for the coordinator, if there is one.
    std::optional<StatusQuery> take_query();

    void on_status(const PeerStatus& status, RunTime now);

    /// Whether `rank` has left a query unanswered for some time.
    bool is_silent(int rank, RunTime now) const;

    /// Whether `rank` has said that its program has dropped `set`.
    bool has_dropped(int rank, SetId set) const;

    /// "ranks 2-3; rank 2 is in barrier #7 on {2,4} (a.cpp:9); rank 3 is not answering"
    std::string describe(std::span<const int> ranks, RunTime now) const;

private:
    struct Entry {
        RunTime asked{};
        std::optional<RunTime> unanswered_since{};
        RunTime answered{};
        std::string text{};
        std::vector<SetId> dropped{};
    };

    std::string text_of(int rank, RunTime now) const;

    std::map<int, Entry> entries_;
    std::vector<int> requested_;
};

}  // namespace tutti::detail
