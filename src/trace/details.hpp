#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tutti::detail {

/// Appends `text` as a JSON string. What is not UTF-8 becomes U+FFFD, and a very long text loses its end.
void append_json_string(std::string& json, std::string_view text);

/// The arguments of an event. Keys are tutti's own words, and need no escaping.
class Details {
public:
    Details& add(std::string_view key, std::string_view text);
    Details& add(std::string_view key, std::int64_t number);

    /// The members of a JSON object, without its braces.
    const std::string& json() const noexcept { return json_; }

private:
    void add_key(std::string_view key);

    std::string json_;
};

}  // namespace tutti::detail
