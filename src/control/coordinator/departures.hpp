#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>

#include "control/coordinator/mismatch.hpp"

namespace tutti::detail {

/// The last records of the ranks that have left one generation. Adding one takes the same time however many there are.
class Departures {
public:
    /// Returns false if `record` contradicts that of a rank that left earlier.
    bool add(int rank, SetRecord record);

    const Records& records(SetId set) const;

    /// Keeps `leave.arrivals` for the senders that leave later, and returns what has been kept for `rank`.
    LeaveAck exchange_arrivals(int rank, const Leave& leave);

private:
    struct Archive {
        Records records{};
        std::map<std::uint64_t, std::uint64_t> digests{};       ///< By sequence number.
        std::deque<std::shared_ptr<const SetRecord>> recent{};  ///< Distinct records that the next leaver may share.
    };

    std::map<SetId, Archive> archives_;
    std::map<int, LeaveAck> farewells_;
};

}  // namespace tutti::detail
