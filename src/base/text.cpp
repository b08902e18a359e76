#include "base/text.hpp"

#include <tutti/error.hpp>

namespace tutti::detail {

std::string runs_text(std::span<const int> ranks) {
    std::string text;
    for (std::size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
        while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
        text += fmt::format("{}{}", first == 0 ? "" : ",", ranks[first]);
        if (last > first) text += fmt::format("-{}", ranks[last]);
    }
    return text;
}

std::string ranks_text(std::span<const int> ranks) {
    return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", runs_text(ranks));
}

std::string duration_text(std::chrono::milliseconds duration) {
    const auto count = static_cast<double>(duration.count());
    if (count < 1000) return fmt::format("{} ms", duration.count());
    if (count < 120'000) return fmt::format("{:.3g} s", count / 1000);
    return fmt::format("{:.4g} min", count / 60'000);
}

std::string seconds_text(double seconds) {
    if (seconds >= 999.5 || seconds <= 0) return fmt::format("{:.0f} s", seconds);
    if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
    return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3) : fmt::format("{:.3g} us", seconds * 1e6);
}

std::string amount_text(double bytes) {
    for (const std::string_view unit : {"B", "KiB", "MiB", "GiB"}) {
        if (bytes < 999.5) return fmt::format("{:.3g} {}", bytes, unit);
        bytes /= 1024;
    }
    return fmt::format("{:.3g} TiB", bytes);
}

std::string late_start_text(std::span<const int> missing, std::chrono::milliseconds waited) {
    return fmt::format(
        "the job cannot start: {} did not join within {}; a rank that was turned away says why in its own error, and "
        "if starting takes that long, raise TUTTI_STARTUP_TIMEOUT",
        ranks_text(missing), duration_text(waited));
}

std::string escape(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        if (code < 0x20 || code == 0x7f) {
            escaped += fmt::format("\\x{:02x}", code);
        } else if (code >= 0x80 && code < 0xa0 && escaped.ends_with('\xc2')) {  // the controls beyond ASCII, in UTF-8
            escaped.pop_back();
            escaped += fmt::format("\\u{:04x}", code);
        } else {
            escaped += letter;
        }
    }
    return escaped;
}

std::string quote(std::string_view text) {
    std::string plain;
    for (const char letter : text) {
        if (letter == '"' || letter == '\\') plain += '\\';
        plain += letter;
    }
    return '"' + escape(plain) + '"';
}

void reject(std::string_view subject, std::string_view problem) {
    throw Error(Errc::invalid_argument, fmt::format("{} {}", subject, problem));
}

std::string names_text(std::span<const std::string_view> names) {
    constexpr std::size_t names_listed = 8;
    std::vector<std::string> quoted;
    for (const std::string_view name : names.first(std::min(names.size(), names_listed))) quoted.push_back(quote(name));
    std::string text = fmt::format("{}", fmt::join(quoted, ", "));
    if (names.size() > names_listed) text += fmt::format(" and {} more", names.size() - names_listed);
    return text;
}

}  // namespace tutti::detail
