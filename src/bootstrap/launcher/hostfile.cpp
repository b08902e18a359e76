#include "bootstrap/launcher/hostfile.hpp"

#include <tutti/error.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/ip/address_v6.hpp>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <optional>
#include <system_error>

#include "base/number.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view blanks = " \t";
constexpr std::string_view digits = "0123456789";
constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
constexpr std::size_t longest_name = 255;

[[noreturn]] void malformed(const std::string& cause) { throw Error(Errc::invalid_argument, cause); }

std::string excerpt(std::string_view text) {
    constexpr std::size_t longest = 64;
    return quote(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

/// Removes and returns what `text` has before the first of `ends`.
std::string_view take_until(std::string_view& text, std::string_view ends) {
    const std::string_view taken = text.substr(0, text.find_first_of(ends));
    text.remove_prefix(taken.size());
    return taken;
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
}

void skip_blanks(std::string_view& text) { text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size())); }

/// Such a name means nothing to a shell, and is no option.
bool is_plain_name(std::string_view name) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
    };
    return !name.empty() && name.size() <= longest_name && name.front() != '-' && std::ranges::all_of(name, is_plain);
}

bool is_ipv6_address(std::string_view text) {
    const std::string address(take_until(text, "%"));
    if (take_prefix(text, "%") && !is_plain_name(text)) return false;
    boost::system::error_code error;
    boost::asio::ip::make_address_v6(address, error);
    return !error && address.find('\0') == std::string::npos;
}

int slot_count(std::string_view text) {
    const int count = number_in<int>(text).value_or(0);
    if (count >= 1 && count <= max_launched_ranks) return count;
    malformed(fmt::format("a number of slots is from 1 to {}, not {}", max_launched_ranks, excerpt(text)));
}

struct Entry {
    std::string name{};
    std::optional<int> slots{};
    std::optional<int> most_slots{};
};

/// Removes and returns the IPv6 address that `text` starts with, if it does.
std::optional<std::string_view> take_ipv6_address(std::string_view& text, bool has_keys) {
    if (take_prefix(text, "[")) {
        const std::string_view address = take_until(text, "]");
        if (!take_prefix(text, "]")) malformed(R"(a "[" has no "]")");
        if (!is_ipv6_address(address)) malformed(fmt::format("{} is not an IPv6 address", excerpt(address)));
        return address;
    }
    if (!is_ipv6_address(text)) return std::nullopt;
    const std::string_view front = text.substr(0, text.rfind(':'));
    const std::string_view back = text.substr(front.size() + 1);
    if (!has_keys && is_ipv6_address(front) && back.find_first_not_of(digits) == std::string_view::npos) {
        malformed(fmt::format("{0} has two meanings: write [{0}] or [{1}]:{2}", text, front, back));
    }
    return std::exchange(text, {});
}

/// "[USER@]HOST[:N]"
Entry parse_host(const std::string_view word, bool has_keys) {
    const std::size_t host_start = word.find('@') + 1;  // 0 if there is no user
    std::string_view rest = word.substr(host_start);
    const auto address = take_ipv6_address(rest, has_keys);
    const std::string_view host = address ? *address : take_until(rest, ":");
    const bool has_slots = take_prefix(rest, ":");
    if ((host_start > 0 && !is_plain_name(word.substr(0, host_start - 1))) || (!address && !is_plain_name(host)) ||
        (!has_slots && !rest.empty())) {
        malformed(fmt::format(R"({} is not a host: a name has up to {} letters, digits, ".", "_" and "-", and does )"
                              R"(not start with "-")",
                              excerpt(word), longest_name));
    }
    Entry entry{.name = fmt::format("{}{}", word.substr(0, host_start), host)};
    if (has_slots) entry.slots = slot_count(rest);
    return entry;
}

/// "KEY = N"
void take_key(std::string_view& text, Entry& entry) {
    const std::string_view start = text;
    const std::string_view key = take_until(text, " \t=");
    const bool is_most = boost::iequals(key, "max_slots") || boost::iequals(key, "max-slots");
    skip_blanks(text);
    if ((!is_most && !boost::iequals(key, "slots")) || !take_prefix(text, "=")) {
        malformed(fmt::format("only slots=N and max_slots=N may follow a host, not {}", excerpt(start)));
    }
    std::optional<int>& count = is_most ? entry.most_slots : entry.slots;
    if (count) malformed(fmt::format("{} is given twice", is_most ? "max_slots" : "the number of slots"));
    skip_blanks(text);
    count = slot_count(take_until(text, blanks));
}

/// Nothing for a blank `text`.
std::optional<HostSlots> parse_entry(std::string_view text) {
    skip_blanks(text);
    if (text.empty()) return std::nullopt;
    const std::string_view host = take_until(text, blanks);
    skip_blanks(text);
    Entry entry = parse_host(host, !text.empty());
    for (; !text.empty(); skip_blanks(text)) take_key(text, entry);

    const int slots = entry.slots.value_or(entry.most_slots.value_or(1));
    if (slots > entry.most_slots.value_or(slots)) {
        malformed(fmt::format("{} slots are more than max_slots={}", slots, *entry.most_slots));
    }
    return HostSlots{std::move(entry.name), slots};
}

std::string contents_of(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string text(largest_hostfile + 1, '\0');
    file.read(text.data(), std::ssize(text));
    if (!file.is_open() || file.bad()) {
        malformed(fmt::format("cannot read the hostfile {}: {}", quote(path), std::generic_category().message(errno)));
    }
    text.resize(file.gcount());
    if (text.size() > largest_hostfile) {
        malformed(
            fmt::format("the hostfile {} is larger than the limit of {} MiB", quote(path), largest_hostfile >> 20));
    }
    return text;
}

std::optional<HostSlots> parse_line(std::string_view line) {
    if (line.find('\0') != std::string_view::npos) malformed("this is UTF-16, or not text: save the file as UTF-8");
    take_prefix(line, utf8_mark);  // on any line, since files get joined
    return parse_entry(take_until(line, "#"));
}

}  // namespace

std::vector<HostSlots> parse_host_list(std::string_view text) try {
    std::vector<HostSlots> hosts;
    do {
        auto host = parse_entry(take_until(text, ","));
        if (!host) malformed("a host is missing from the list, which looks like a:4,b:4");
        hosts.push_back(std::move(*host));
    } while (take_prefix(text, ","));
    return hosts;
} catch (const Error& error) {
    malformed(fmt::format("--hosts: {}", error.what()));
}

std::vector<HostSlots> read_hostfile(const std::string& path) {
    const std::string contents = contents_of(path);
    std::string_view text = contents;
    std::vector<HostSlots> hosts;
    for (int number = 1; !text.empty(); ++number) {
        try {
            if (auto host = parse_line(take_until(text, "\r\n"))) hosts.push_back(std::move(*host));
        } catch (const Error& error) {
            malformed(fmt::format("{}:{}: {}", path, number, error.what()));
        }
        take_prefix(text, "\r");
        take_prefix(text, "\n");
    }
    if (hosts.empty()) malformed(fmt::format("the hostfile {} names no host", quote(path)));
    return hosts;
}

}  // namespace tutti::detail
