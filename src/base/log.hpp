#pragma once

#include <string_view>

namespace tutti::detail {

/// Writes "tutti: rank R: `message`" to stderr as one line. Any thread may call it.
void log(std::string_view message) noexcept;

/// Sets the R of later lines. Until then they name no rank.
void set_log_rank(int rank) noexcept;

}  // namespace tutti::detail
