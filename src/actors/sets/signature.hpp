#pragma once

#include <tutti/detail/call.hpp>

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string>

#include "base/mix.hpp"
#include "control/messages.hpp"

namespace tutti::detail {

/// Where a count is added to a digest, two that differ in nothing else are closer than this. Others hardly ever are.
inline constexpr std::uint64_t plausible_count = std::uint64_t{1} << 44;

std::string_view name_of(Kind kind);

constexpr bool is_message(Kind kind) noexcept { return kind == Kind::send || kind == Kind::receive; }

/// "train.cpp:88"
std::string place_text(const std::source_location& where);

/// All that members must agree on in one call, and where it was made.
class Signature {
public:
    std::uint64_t ordinal = 0;  ///< Rises with each call of the rank, on whatever set.
    std::int64_t number = 0;    ///< A message's tag, or the sequence number that a refused collective would have had.
    bool has_failed = false;

    /// Takes on the fields of `call`. A collective's digest continues `before`, that of the set's previous one, so a
    /// member that could not notice a mismatch, such as a broadcast's root, notices it in a later operation.
    void assign(const Call& call, std::uint64_t before);

    std::uint64_t digest() const noexcept { return digest_; }
    Kind kind() const noexcept { return kind_; }
    int root() const noexcept { return root_; }
    const std::string& name() const noexcept { return name_; }
    const std::source_location& where() const noexcept { return where_; }

    /// `allreduce #41 "bias" on {0-3} (train.cpp:88)`. `shown` is the sequence number, or a message's tag.
    std::string title(std::int64_t shown, std::span<const int> members) const;

    /// "300 float32", or nothing for a call without elements.
    std::string size_text() const;

    /// Whether the two have the same kind, buffer size, root and name.
    bool resembles(const Signature& other) const noexcept;

    /// Whether the two differ only in their places in the set's order.
    bool is_repeated_by(const Signature& other) const noexcept;

    CallRecord record(std::uint64_t sequence) const;

    /// For a receive whose sender's digest is `theirs`: what each expected, as far as the digest tells.
    std::string explain_message(std::uint64_t theirs) const;

private:
    void assign_rare_fields(const Call& call, const View& buffer);
    std::uint64_t message_digest(ElementType type, std::size_t element_size) const noexcept;
    std::uint64_t mix_rare_fields(std::uint64_t digest) const noexcept;

    Kind kind_ = Kind::barrier;
    ElementType type_ = ElementType::opaque;
    Op op_ = Op::sum;
    bool has_rare_fields_ = false;
    int root_ = 0;
    std::size_t element_size_ = 0;
    std::size_t count_ = 0;
    std::source_location where_;
    std::uint64_t digest_ = 0;

    // Rare fields, which a plain call does not touch.
    double prescale_ = 1;
    double postscale_ = 1;
    std::string name_;
    std::string value_type_;
    std::vector<std::size_t> row_extents_;  // the shape, but for its first extent
    std::uint64_t lists_ = 0;               // a digest of a ragged call's counts, or of a group's buffers
    std::size_t buffer_count_ = 0;
};

}  // namespace tutti::detail
