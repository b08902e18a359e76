// Reading what users write: lists, the lines of their files, and environment variables.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

/// The items of a list, empty ones included, so there is at least one.
std::vector<std::string_view> split_list(std::string_view text, char separator = ',');

/// A line ends with LF, CR, or both.
std::vector<std::string_view> split_lines(std::string_view text);

/// `text` with plain spaces for the no-break spaces that come with pasting from a web page.
std::string with_plain_spaces(std::string_view text);

/// A line of a user's file, with plain spaces, and without a byte order mark or a comment that starts with "#". Throws
/// `Errc::invalid_argument` if it is not text.
std::string line_content(std::string_view line);

/// The start of `text`, quoted for a message.
std::string excerpt(std::string_view text);

/// Empty if the variable is not set, or `name` is null.
std::string variable_value(const char* name);

}  // namespace tutti::detail
