// A tuning table's file. These throw `Errc::invalid_argument`, since the user has named it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tutti::detail {

inline constexpr std::size_t largest_tuning_file = std::size_t{256} << 10;

/// Never blocks on what is no regular file.
std::string read_tuning_file(const std::string& path);

/// Empty if there is no such file yet.
std::string read_tuning_file_if_any(const std::string& path);

/// Readers see the old text or the new. A link is followed, and an existing file keeps its permissions.
void write_tuning_file(const std::string& path, std::string_view text);

/// Throws if `write_tuning_file` could not make its file, and changes nothing.
void require_writable_tuning_file(const std::string& path);

}  // namespace tutti::detail
