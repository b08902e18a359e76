#include "control/address.hpp"

#include <sys/un.h>

#include <algorithm>
#include <cctype>

#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "control/key.hpp"

namespace tutti::detail {

namespace {

bool is_host(std::string_view host, std::string_view punctuation) {
    constexpr std::size_t longest = 255;
    return !host.empty() && host.size() <= longest && std::ranges::all_of(host, [&](unsigned char letter) {
        return std::isalnum(letter) != 0 || punctuation.find(static_cast<char>(letter)) != std::string_view::npos;
    });
}

}  // namespace

Address Address::parse(std::string_view text, std::string_view subject) {
    if (text.starts_with('@') && text.size() > 1 && text.size() <= sizeof(sockaddr_un::sun_path)) {
        return {std::string(text)};
    }
    if (const std::size_t colon = text.rfind(':'); colon != std::string_view::npos) {
        std::string_view host = text.substr(0, colon);
        const bool has_brackets = host.starts_with('[') && host.ends_with(']');
        if (has_brackets) host = host.substr(1, host.size() - 2);
        const auto port = parse_port(text.substr(colon + 1));
        const bool is_ipv6 = has_brackets && host.find(':') != std::string_view::npos;
        if (port && is_host(host, is_ipv6 ? ".-_:%" : ".-_")) return {std::string(host), *port};
    }
    reject(subject, "is not an address: give host:port, such as node0:29400 or [fd00::1]:29400");
}

std::vector<Address> Address::parse_list(std::string_view text, std::string_view subject) {
    std::vector<Address> addresses;
    for (const std::string_view item : split_list(text)) addresses.push_back(parse(item, subject));
    return addresses;
}

Address Address::random() { return {"@tutti-" + random_key()}; }

std::string Address::text() const {
    if (is_unix()) return host;
    return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
    const auto port = number_in<std::uint16_t>(text);
    return port != 0 ? port : std::nullopt;
}

}  // namespace tutti::detail
