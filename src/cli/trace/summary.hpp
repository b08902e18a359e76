#pragma once

#include <cstdint>
#include <istream>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/trace/delays.hpp"
#include "cli/trace/reader.hpp"

namespace tutti::detail::summary {

/// Of the slices with one name that ended well, on all ranks.
struct Tally {
    std::int64_t calls = 0;
    double seconds = 0;
    double longest = 0;
    double bytes = 0;
};

/// An operation that failed or never ended.
struct IncompleteOperation {
    Slice first;
    std::vector<int> ranks;
    std::vector<int> absent{};  ///< The traced ranks that it needs, and that never began it.
};

struct Summary {
    double seconds = 0;  ///< From the first slice to the last.
    std::map<std::string, Tally> operations;
    std::map<std::string, Tally> phases;
    std::map<std::string, Tally> spans;
    std::map<std::string, std::set<int>> open_spans;  ///< With the ranks that never ended them.
    std::map<int, RankTally> ranks;
    std::multimap<double, IncompleteOperation> incomplete;  ///< By their beginnings.
    std::size_t partial = 0;                                ///< Other collectives of which some member has no slice.
    std::size_t unexamined = 0;  ///< Incomplete operations for whose absent ranks no charges were left.
    Notices notices;
};

/// Throws as `read_trace` does.
Summary summarise(std::istream& file);

/// Each table has at most `rows` rows.
std::string report(const Summary& summary, std::size_t rows);

}  // namespace tutti::detail::summary
