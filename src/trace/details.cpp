#include "trace/details.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::detail {

void append_json_string(std::string& json, std::string_view text) {
    constexpr std::size_t longest = 2048;
    text = text.substr(0, longest);
    const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\'; };
    if (std::ranges::all_of(text, is_plain)) {
        json.append(1, '"').append(text).append(1, '"');
    } else {
        json += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    }
}

void Details::add_key(std::string_view key) { json_.append(json_.empty() ? "\"" : ",\"").append(key).append("\":"); }

Details& Details::add(std::string_view key, std::string_view text) {
    add_key(key);
    append_json_string(json_, text);
    return *this;
}

Details& Details::add(std::string_view key, std::int64_t number) {
    add_key(key);
    json_ += fmt::format_int(number).c_str();
    return *this;
}

}  // namespace tutti::detail
