#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::detail {

/// Where a coordinator is. As text it is "host:port", "[::1]:port", or "@name": an abstract Unix socket, which takes no
/// network port and leaves nothing in the file system.
struct Address {
    /// Throws `Errc::invalid_argument`, which starts with `subject`.
    static Address parse(std::string_view text, std::string_view subject);

    /// Alternatives with commas between them, to be tried in order.
    static std::vector<Address> parse_list(std::string_view text, std::string_view subject);

    /// A Unix socket that no other job has.
    static Address random();

    bool is_unix() const noexcept { return host.starts_with('@'); }
    std::string text() const;

    std::string host{};  ///< Without brackets.
    std::uint16_t port = 0;
};

/// Nothing unless `text` is a number from 1 to 65535.
std::optional<std::uint16_t> parse_port(std::string_view text);

}  // namespace tutti::detail
