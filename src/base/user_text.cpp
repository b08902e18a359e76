#include "base/user_text.hpp"

#include <cstdlib>
#include <ranges>

#include "base/text.hpp"

namespace tutti::detail {

std::vector<std::string_view> split_list(std::string_view text, char separator) {
    std::vector<std::string_view> items(text.empty() ? 1 : 0);
    for (const auto item : std::views::split(text, separator)) items.emplace_back(item.begin(), item.end());
    return items;
}

std::vector<std::string_view> split_lines(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
        if (text.starts_with('\r')) text.remove_prefix(1);
        if (text.starts_with('\n')) text.remove_prefix(1);
    }
    return lines;
}

std::string with_plain_spaces(std::string_view text) {
    std::string plain;
    for (const auto part : std::views::split(text, std::string_view("\xC2\xA0")))
        plain.append(part.begin(), part.end()).append(" ");
    return plain.substr(0, plain.size() - 1);
}

std::string line_content(std::string_view line) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (line.find('\0') != std::string_view::npos) reject("this", "is UTF-16, or not text: save the file as UTF-8");
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());  // files get joined
    return with_plain_spaces(line.substr(0, line.find('#')));
}

std::string excerpt(std::string_view text) {
    constexpr std::size_t longest = 64;
    return quote(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

std::string variable_value(const char* name) {
    const char* const value = name == nullptr ? nullptr : std::getenv(name);
    return value == nullptr ? "" : value;
}

}  // namespace tutti::detail
