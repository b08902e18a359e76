// A tuning table as text. docs/benchmarking.md gives the format, and whatever a release has written stays readable.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "collectives/algorithms/tuning.hpp"

namespace tutti::detail {

/// Throws `Errc::invalid_argument`, with `source` and the line.
TuningTable parse_tuning(std::string_view text, std::string_view source);

/// "512", "12K" or "max".
std::string size_text(std::size_t bytes);

// Each is one line, without its end.
std::string shape_text(const SetShape& shape);
std::string rule_text(const TuningRule& rule);

std::string tuning_text(const TuningTable& table);

/// `text`, a table or empty, in which `lines` take the place of the rules for `collectives` in the entry for `shape`.
/// All other lines stay, with their comments.
std::string with_rules(std::string_view text, std::string_view source, const SetShape& shape,
                       std::span<const Collective> collectives, std::span<const std::string> lines);

}  // namespace tutti::detail
