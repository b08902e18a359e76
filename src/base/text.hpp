// How things are written in messages.
#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <span>
#include <string>
#include <string_view>

namespace tutti::detail {

/// Numbers, with consecutive ones as runs: "0-2,5".
std::string runs_text(std::span<const int> ranks);

/// "rank 3" or "ranks 0-2,5".
std::string ranks_text(std::span<const int> ranks);

/// "250 ms", "1.5 s" or "30 min".
std::string duration_text(std::chrono::milliseconds duration);

/// A measured time, to three digits: "1.25 us", "340 ms".
std::string seconds_text(double seconds);

/// Bytes, to three digits: "4 B", "1.5 MiB".
std::string amount_text(double bytes);

/// Why a job cannot start whose `missing` ranks have not come.
std::string late_start_text(std::span<const int> missing, std::chrono::milliseconds waited);

/// Users' text with its control characters escaped, so that it stays on one line and steers no terminal.
std::string escape(std::string_view text);

/// The same in double quotes.
std::string quote(std::string_view text);

/// The first few names in quotes, and how many more there are.
std::string names_text(std::span<const std::string_view> names);

/// Throws `Errc::invalid_argument`. `subject` is where a value came from, and the value: `TUTTI_TIMEOUT="soon"`.
[[noreturn]] void reject(std::string_view subject, std::string_view problem);

}  // namespace tutti::detail
