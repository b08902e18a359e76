#include "actors/signature.hpp"

#include <array>
#include <bit>

#include "base/text.hpp"

namespace tutti::detail {

std::string_view name_of(Kind kind) {
    constexpr std::array names{"barrier", "broadcast", "allreduce"};
    return names.at(static_cast<std::size_t>(kind));
}

std::string place_text(const std::source_location& where) {
    const std::string_view path = where.file_name();
    return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line());
}

void Signature::assign(const Call& call, std::uint64_t before) {
    kind = call.kind;
    type = call.input.type();
    op = call.op;
    root = call.root;
    element_size = call.input.element_size();
    count = call.input.count();
    prescale = call.prescale;
    postscale = call.postscale;
    if (!name.empty() || !call.name.empty()) name = call.name;
    where = call.where;

    const auto bits = [](auto field) { return std::uint64_t{static_cast<std::uint32_t>(field)}; };
    digest = mix(before, bits(kind) | bits(type) << 8 | bits(op) << 16 | bits(root) << 32);
    digest = mix(mix(digest, element_size), count);
    if (prescale != 1 || postscale != 1) {
        digest = mix(mix(digest, std::bit_cast<std::uint64_t>(prescale)), std::bit_cast<std::uint64_t>(postscale));
    }
    for (const char letter : name) digest = mix(digest, bits(letter & 0xff) | 0x100U);
}

CallRecord Signature::record(std::uint64_t sequence) const {
    const bool is_opaque = type == ElementType::opaque;
    return {
        .sequence = sequence,
        .digest = digest,
        .operation = std::string(name_of(kind)),
        .name = name,
        .fields =
            {
                {"element type", is_opaque ? fmt::format("{}-byte", element_size) : std::string(name_of(type))},
                {"count", fmt::to_string(count)},
                {"op", std::string(name_of(op))},
                {"prescale", fmt::to_string(prescale)},
                {"postscale", fmt::to_string(postscale)},
                {"root", fmt::to_string(root)},
            },
        .place = place_text(where),
    };
}

}  // namespace tutti::detail
