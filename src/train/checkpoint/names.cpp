#include "train/checkpoint/names.hpp"

#include <algorithm>
#include <random>

#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"

namespace tutti::detail::checkpoint {

std::string new_stem(std::int64_t step) {
    std::random_device random;
    return fmt::format("tutti-{:08x}{:08x}-step-{}.", random(), random(), step);
}

std::string draft_name(std::string_view stem) { return fmt::format("{}draft", stem); }

std::string data_file_name(std::string_view stem, std::size_t rank) {
    return fmt::format("{}rank-{}.safetensors", stem, rank);
}

std::optional<std::string> stem_of(std::string_view name) {
    constexpr std::size_t token_digits = 16;
    std::string_view rest = name;
    const auto skip = [&](std::string_view text) {
        const bool found = rest.starts_with(text);
        if (found) rest.remove_prefix(text.size());
        return found;
    };
    const auto skip_all = [&](std::string_view letters) {
        const std::size_t count = std::min(rest.find_first_not_of(letters), rest.size());
        rest.remove_prefix(count);
        return count;
    };
    if (!skip("tutti-") || skip_all("0123456789abcdef") != token_digits || !skip("-step-")) return std::nullopt;
    skip("-");
    if (skip_all("0123456789") == 0 || !skip(".")) return std::nullopt;
    name.remove_suffix(rest.size());
    if (rest == "draft" || (skip("rank-") && skip_all("0123456789") > 0 && rest == ".safetensors"))
        return std::string(name);
    return std::nullopt;
}

std::string identity_of(const Manifest& manifest) {
    if (manifest.files.empty()) return identity_of_step(manifest.step);
    if (const std::optional<std::string> stem = stem_of(manifest.files[0].name)) return *stem;
    return checksum_of(encode_manifest(manifest));
}

std::string identity_of_step(std::int64_t step) { return fmt::format("step {}", step); }

}  // namespace tutti::detail::checkpoint
