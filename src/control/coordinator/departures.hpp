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
    /// How a record compares with those of the ranks that left earlier.
    enum class Novelty : std::uint8_t { repeats, adds, contradicts };

    Novelty add(int rank, SetRecord record);

    const Records& records(SetId set) const;

private:
    struct Archive {
        Records records{};
        std::map<std::uint64_t, std::uint64_t> digests{};       ///< By sequence number.
        std::deque<std::shared_ptr<const SetRecord>> recent{};  ///< Distinct records that the next leaver may share.
    };

    std::map<SetId, Archive> archives_;
};

}  // namespace tutti::detail
