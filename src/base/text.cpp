#include "base/text.hpp"

#include <array>

namespace tutti::detail {

namespace {

template <class Enum, std::size_t count>
std::string_view look_up(const std::array<const char*, count>& names, Enum value) {
    const auto index = static_cast<std::size_t>(value);
    return index < count ? names[index] : "unknown";
}

}  // namespace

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

std::string quote(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        if (code < 0x20 || code == 0x7f) {
            quoted += fmt::format("\\x{:02x}", code);
        } else {
            if (letter == '"' || letter == '\\') quoted += '\\';
            quoted += letter;
        }
    }
    return quoted + '"';
}

std::string_view name_of(ElementType type) {
    constexpr std::array names{"int8",   "uint8", "int16",   "uint16",   "int32",   "uint32",  "int64",
                               "uint64", "bool",  "float16", "bfloat16", "float32", "float64", "opaque"};
    return look_up(names, type);
}

std::string_view name_of(Op op) {
    constexpr std::array names{"sum", "average", "product", "min", "max", "bit_and", "bit_or", "bit_xor", "adasum"};
    return look_up(names, op);
}

}  // namespace tutti::detail
