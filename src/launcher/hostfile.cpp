#include "launcher/hostfile.hpp"

#include <tutti/error.hpp>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/asio/ip/address_v6.hpp>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <system_error>

#include "base/descriptor.hpp"
#include "base/file_io.hpp"
#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"

namespace tutti::detail {

namespace {

constexpr std::string_view blanks = " \t";
constexpr std::string_view digits = "0123456789";

[[noreturn]] void malformed(const std::string& cause) { throw Error(Errc::invalid_argument, cause); }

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
    return !name.empty() && name.size() <= longest_host_name && name.front() != '-' &&
           std::ranges::all_of(name, is_plain);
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

/// Removes and returns what `text` has before the first comma that is not in brackets.
std::string_view take_item(std::string_view& text) {
    const std::string_view start = text;
    for (take_until(text, ",["); text.starts_with('['); take_until(text, ",[")) take_until(text, "]");
    return start.substr(0, start.size() - text.size());
}

/// What follows the hosts of an entry.
struct Keys {
    std::optional<int> slots{};
    std::optional<int> most_slots{};

    void set(std::optional<int> Keys::* key, std::string_view count) {
        if (this->*key) {
            malformed(fmt::format("{} is given twice", key == &Keys::slots ? "the number of slots" : "max_slots"));
        }
        this->*key = slot_count(count);
    }
};

/// "KEY = N", any number of times.
Keys parse_keys(std::string_view text) {
    Keys keys;
    for (skip_blanks(text); !text.empty(); skip_blanks(text)) {
        const std::string_view start = text;
        const std::string_view key = take_until(text, " \t=");
        const bool is_slots = boost::iequals(key, "slots") || boost::iequals(key, "cpu");
        const bool is_most = boost::iequals(key, "max_slots") || boost::iequals(key, "max-slots");
        skip_blanks(text);
        if ((!is_slots && !is_most) || !take_prefix(text, "="))
            malformed(fmt::format("only slots=N, cpu=N and max_slots=N may follow a host, not {}", excerpt(start)));
        skip_blanks(text);
        keys.set(is_most ? &Keys::most_slots : &Keys::slots, take_until(text, blanks));
    }
    return keys;
}

int slots_in(const Keys& keys) {
    const int slots = keys.slots.value_or(keys.most_slots.value_or(1));
    if (slots > keys.most_slots.value_or(slots))
        malformed(fmt::format("{} slots are more than max_slots={}", slots, *keys.most_slots));
    return slots;
}

/// Removes and returns the IPv6 address that `text` starts with, if it does.
std::optional<std::string_view> take_ipv6_address(std::string_view& text, bool has_keys) {
    const bool starts_with_range = text.find_first_of(":]") == text.find(']') && text.find_first_of(digits) == 1;
    if (!starts_with_range && take_prefix(text, "[")) {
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

[[noreturn]] void not_a_host(std::string_view item) {
    malformed(fmt::format(R"({} is not a host: a name has up to {} letters, digits, ".", "_" and "-", and does not )"
                          R"(start with "-")",
                          excerpt(item), longest_host_name));
}

/// "[USER@]HOST[:N]", where HOST may have ranges.
void add_hosts(const std::string_view item, Keys keys, std::vector<HostSlots>& hosts) {
    if (item.empty()) malformed("a host is missing from the list, which looks like a:4,b:4");
    const std::string_view user = item.substr(0, item.find('@') + 1);  // with its "@"
    if (!user.empty() && !is_plain_name(user.substr(0, user.size() - 1))) not_a_host(item);

    std::string_view rest = item.substr(user.size());
    std::vector<std::string> names;
    if (const auto address = take_ipv6_address(rest, keys.slots || keys.most_slots)) {
        names.emplace_back(*address);
    } else {
        names = expand_ranges(take_until(rest, ":"), hosts.size());
        if (!std::ranges::all_of(names, is_plain_name)) not_a_host(item);
    }
    if (take_prefix(rest, ":")) {
        keys.set(&Keys::slots, rest);
    } else if (!rest.empty()) {
        not_a_host(item);
    }
    for (const std::string& name : names) hosts.push_back({fmt::format("{}{}", user, name), slots_in(keys)});
}

/// "HOST[,HOST...] [KEY=N...]"
void add_entry(std::string_view text, std::vector<HostSlots>& hosts) {
    skip_blanks(text);
    std::string_view list = take_until(text, blanks);
    const Keys keys = parse_keys(text);
    add_hosts(take_item(list), keys, hosts);
    while (take_prefix(list, ",")) {
        const std::string_view item = take_item(list);
        if (number_in<int>(item)) malformed(fmt::format("{0} is not a host: for so many slots, write HOST:{0}", item));
        add_hosts(item, keys, hosts);
    }
}

std::string contents_of(const std::string& path) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::optional<std::string> text = file ? read_up_to(file.get(), largest_hostfile + 1) : std::nullopt;
    if (!text) {
        malformed(fmt::format("cannot read the hostfile {}: {}", quote(path), std::generic_category().message(errno)));
    }
    if (text->size() > largest_hostfile) {
        malformed(
            fmt::format("the hostfile {} is larger than the limit of {} MiB", quote(path), largest_hostfile >> 20));
    }
    return std::move(*text);
}

}  // namespace

std::vector<HostSlots> parse_host_list(std::string_view text) try {
    const std::string list = with_plain_spaces(text);
    std::string_view rest = list;
    std::vector<HostSlots> hosts;
    do {
        add_entry(take_item(rest), hosts);
    } while (take_prefix(rest, ","));
    return hosts;
} catch (const Error& error) {
    malformed(fmt::format("--hosts: {}", error.what()));
}

std::vector<HostSlots> read_hostfile(const std::string& path) {
    const std::string contents = contents_of(path);
    std::vector<HostSlots> hosts;
    for (int number = 0; const std::string_view line : split_lines(contents)) {
        ++number;
        try {
            const std::string entry = line_content(line);
            if (entry.find_first_not_of(blanks) != std::string::npos) add_entry(entry, hosts);
        } catch (const Error& error) {
            malformed(fmt::format("{}:{}: {}", path, number, error.what()));
        }
    }
    if (hosts.empty()) malformed(fmt::format("the hostfile {} names no host", quote(path)));
    return hosts;
}

}  // namespace tutti::detail
