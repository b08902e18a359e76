#include "actors/sets/signature.hpp"

#include <array>
#include <bit>

#include "base/text.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

bool count_may_differ(Kind kind) noexcept {
    return (kind >= Kind::allgather_ragged && kind <= Kind::alltoall_ragged_into) || kind == Kind::broadcast_value ||
           kind == Kind::allgather_value;
}

std::span<const std::size_t> row_extents_of(const View& buffer) noexcept {
    return buffer.shape != nullptr ? buffer.shape->extents().subspan(1) : std::span<const std::size_t>();
}

template <class Words>
std::uint64_t mix_all(std::uint64_t digest, const Words& words) noexcept {
    for (const auto word : words) digest = mix(digest, static_cast<std::make_unsigned_t<decltype(word)>>(word));
    return mix(digest, words.size());
}

std::string type_text(ElementType type, std::size_t element_size) {
    return type == ElementType::opaque ? fmt::format("{}-byte", element_size) : std::string(name_of(type));
}

}  // namespace

std::string_view name_of(Kind kind) {
    constexpr std::array names{"barrier",
                               "broadcast",
                               "allreduce",
                               "reduce",
                               "reduce_scatter",
                               "allgather",
                               "gather",
                               "scatter",
                               "alltoall",
                               "send",
                               "receive",
                               "allgather_ragged",
                               "alltoall_ragged",
                               "allgather_ragged with counts",
                               "alltoall_ragged with counts",
                               "allreduce_grouped",
                               "allgather_grouped",
                               "reduce_scatter_grouped",
                               "broadcast_value",
                               "allgather_value",
                               "all",
                               "any",
                               "split",
                               "shrink",
                               "admit"};
    static_assert(names.size() == static_cast<std::size_t>(Kind::admit) + 1);
    return names.at(static_cast<std::size_t>(kind));
}

std::string place_text(const std::source_location& where) {
    const std::string_view path = where.file_name();
    return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line());
}

void Signature::assign(const Call& call, std::uint64_t before) {
    const View& buffer = call.kind == Kind::scatter || call.kind == Kind::receive ? call.output : call.input;
    kind_ = call.kind;
    type_ = buffer.type;
    op_ = call.op;
    root_ = call.root;
    element_size_ = buffer.element_size;
    count_ = buffer.count;
    where_ = call.where;
    const bool is_plain = call.prescale == 1 && call.postscale == 1 && call.name.empty() && buffer.shape == nullptr &&
                          call.more == nullptr;
    if (!is_plain || has_rare_fields_) assign_rare_fields(call, buffer);

    if (is_message(kind_)) {
        number = call.tag;
        digest_ = message_digest(type_, element_size_) + count_;
        return;
    }
    const auto bits = [](auto field) { return std::uint64_t{static_cast<std::uint32_t>(field)}; };
    digest_ = mix(mix(before, bits(kind_) | bits(type_) << 8 | bits(op_) << 16 | bits(root_) << 32), count_);
    if (type_ == ElementType::opaque) digest_ = mix(digest_, element_size_);
    if (has_rare_fields_) digest_ = mix_rare_fields(digest_);
}

[[gnu::noinline]] void Signature::assign_rare_fields(const Call& call, const View& buffer) {
    prescale_ = call.prescale;
    postscale_ = call.postscale;
    name_ = call.name.substr(0, max_name_bytes);
    const auto extents = row_extents_of(buffer);
    row_extents_.assign(extents.begin(), extents.end());
    value_type_.clear();
    lists_ = 0;
    buffer_count_ = 0;
    if (call.more != nullptr) {
        value_type_ = call.more->value_type;
        if (count_may_differ(kind_)) count_ = 0;
        if (kind_ == Kind::allgather_ragged_into) lists_ = mix_all(1, call.more->counts);
        buffer_count_ = call.more->inputs.size();
        for (const View& one : call.more->inputs) {
            count_ += one.count;
            lists_ = mix(mix(lists_, one.element_size << 8 | static_cast<std::uint8_t>(one.type)), one.count);
            if (const auto row = row_extents_of(one); !row.empty()) lists_ = mix_all(lists_, row);
        }
    }
    has_rare_fields_ = prescale_ != 1 || postscale_ != 1 || !name_.empty() || !extents.empty() || call.more != nullptr;
}

[[gnu::noinline]] std::uint64_t Signature::mix_rare_fields(std::uint64_t digest) const noexcept {
    if (!has_rare_fields_) return digest;
    digest = mix(mix(digest, std::bit_cast<std::uint64_t>(prescale_)), std::bit_cast<std::uint64_t>(postscale_));
    return mix(mix_all(mix_all(mix_all(digest, name_), value_type_), row_extents_), lists_);
}

/// The count is added to it, so that the receiver can work out the sender's.
[[gnu::noinline]] std::uint64_t Signature::message_digest(ElementType type, std::size_t element_size) const noexcept {
    return mix_rare_fields(mix(mix(1, static_cast<std::uint8_t>(type)), element_size));
}

std::string Signature::explain_message(std::uint64_t theirs) const {
    const std::string mine = fmt::format("it expects {} {} elements", count_, type_text(type_, element_size_));
    for (int code = 0; code <= static_cast<int>(ElementType::opaque); ++code) {
        const auto type = static_cast<ElementType>(code);
        const std::size_t size = type == type_ ? element_size_ : size_of(type);
        if (const std::uint64_t count = theirs - message_digest(type, size); count < plausible_count) {
            return fmt::format("{}, but the message has {} {} elements", mine, count, type_text(type, size));
        }
    }
    const std::string name = name_.empty() ? "no name" : "the name " + quote(name_);
    const std::string rows =
        row_extents_.empty() ? "no shape" : fmt::format("rows of {}", fmt::join(row_extents_, "x"));
    return fmt::format("{} with {} and {}, but the message has another name, shape or element size", mine, name, rows);
}

std::string Signature::title(std::int64_t shown, std::span<const int> members) const {
    const std::string name = name_.empty() ? "" : fmt::format(" {}", quote(name_));
    const std::string set = fmt::format("on {{{}}} ({})", runs_text(members), place_text(where_));
    if (!is_message(kind_)) return fmt::format("{} #{}{} {}", name_of(kind_), shown, name, set);
    const bool is_member = root_ >= 0 && root_ < std::ssize(members);
    const std::string peer =
        is_member ? fmt::format(" {} rank {}", kind_ == Kind::send ? "to" : "from", members[root_]) : "";
    return fmt::format("{}{}{} with tag {} {}", name_of(kind_), name, peer, shown, set);
}

std::string Signature::size_text() const {
    if (!value_type_.empty() || count_ == 0 || kind_ == Kind::admit) return {};
    return buffer_count_ > 0 ? fmt::format("{} elements in {} buffers", count_, buffer_count_)
                             : fmt::format("{} {}", count_, type_text(type_, element_size_));
}

bool Signature::resembles(const Signature& other) const noexcept {
    return kind_ == other.kind_ && type_ == other.type_ && count_ == other.count_ && root_ == other.root_ &&
           name_ == other.name_ && (!is_message(kind_) || number == other.number);
}

bool Signature::is_repeated_by(const Signature& other) const noexcept {
    return resembles(other) && where_.line() == other.where_.line() &&
           std::string_view(where_.file_name()) == other.where_.file_name();
}

CallRecord Signature::record(std::uint64_t sequence) const {
    return {
        .sequence = sequence,
        .digest = digest_,
        .operation = std::string(name_of(kind_)),
        .name = name_,
        .fields =
            {
                {"the number of buffers", fmt::to_string(buffer_count_)},
                {"element type", value_type_.empty() ? type_text(type_, element_size_) : value_type_},
                {"the shape of a row", fmt::format("[{}]", fmt::join(row_extents_, "x"))},
                {kind_ == Kind::admit ? "at_least" : "count", fmt::to_string(count_)},
                {buffer_count_ > 0 ? "the digest of the buffers' types and shapes" : "the digest of the counts",
                 fmt::format("{:x}", lists_)},
                {"op", std::string(name_of(op_))},
                {"prescale", fmt::to_string(prescale_)},
                {"postscale", fmt::to_string(postscale_)},
                {"root", fmt::to_string(root_)},
            },
        .place = place_text(where_),
    };
}

}  // namespace tutti::detail
