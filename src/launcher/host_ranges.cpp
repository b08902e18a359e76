#include "launcher/hostfile.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <cstdint>

#include "base/number.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"

namespace tutti::detail {

namespace {

/// Appends the numbers of "7" or "003-016", unless that makes more than `most`.
void expand_range(std::string_view range, std::size_t most, std::vector<std::string>& numbers) {
    constexpr std::size_t most_digits = 18;
    const std::string_view first_text = range.substr(0, range.find('-'));
    const auto first = number_in<std::uint64_t>(first_text);
    const auto last = number_in<std::uint64_t>(range.substr(range.find('-') + 1));
    if (!first || !last || *first > *last || first_text.size() > most_digits) {
        throw Error(Errc::invalid_argument,
                    fmt::format("brackets hold numbers and rising ranges, as in n[001,003-004], not {}",
                                quote(range.substr(0, 2 * most_digits))));
    }
    if (*last - *first >= most - numbers.size()) {
        throw Error(Errc::invalid_argument,
                    fmt::format("the ranges make the list longer than the limit of {} hosts", max_expanded_hosts));
    }
    for (auto number = *first; number <= *last; ++number)
        numbers.push_back(fmt::format("{:0{}}", number, first_text.size()));
}

}  // namespace

std::vector<std::string> expand_ranges(std::string_view pattern, std::size_t listed) {
    const std::size_t room = max_expanded_hosts - std::min(listed, max_expanded_hosts);
    std::size_t open = pattern.find('[');
    std::vector<std::string> names{std::string(pattern.substr(0, open))};
    while (open != std::string_view::npos) {
        const std::size_t close = pattern.find(']', open);
        if (close == std::string_view::npos) throw Error(Errc::invalid_argument, R"(a "[" has no "]")");
        std::vector<std::string> numbers;
        for (const std::string_view range : split_list(pattern.substr(open + 1, close - open - 1)))
            expand_range(range, room / names.size(), numbers);
        open = pattern.find('[', close);
        const std::string_view text = pattern.substr(0, open).substr(close + 1);
        if (names.back().size() + text.size() >= longest_host_name) {
            throw Error(Errc::invalid_argument,
                        fmt::format("the ranges make names longer than the limit of {} characters", longest_host_name));
        }

        std::vector<std::string> longer;
        for (const std::string& name : names) {
            for (const std::string& number : numbers) longer.push_back(fmt::format("{}{}{}", name, number, text));
        }
        names = std::move(longer);
    }
    return names;
}

}  // namespace tutti::detail
