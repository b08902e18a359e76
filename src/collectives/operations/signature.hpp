#pragma once

#include <tutti/detail/call_checks.hpp>

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/mix.hpp"
#include "collectives/engine/arguments.hpp"
#include "collectives/engine/membership.hpp"
#include "collectives/operations/kinds.hpp"

namespace tutti::detail {

/// Where a count is added to a digest, two that differ in nothing else are closer than this. Others hardly ever are.
inline constexpr std::uint64_t plausible_count = std::uint64_t{1} << 44;

/// For a collective that `compares_lengths`: says that the world rank `sender` has `sent` more or fewer elements than
/// this rank expects.
std::string explain_length(const CollectiveArguments& arguments, const Membership& membership, int sender,
                           std::size_t sent);

/// Labels and values, in the order in which a mismatch looks for a difference: {"count", "300"}, ...
std::vector<std::pair<std::string, std::string>> field_texts(const CallFields& call);

/// All that members must agree on in one call, and where it was made.
class Signature : public CallFields {
public:
    std::uint64_t ordinal = 0;  ///< Rises with each call of the rank, on whatever set.
    std::int64_t number = 0;    ///< A message's tag, or the sequence number that a refused collective would have had.
    bool has_failed = false;

    /// Takes on the fields of `call`. A collective's digest continues `before`, that of the set's previous one, so a
    /// member that could not notice a mismatch, such as a broadcast's root, notices it in a later operation.
    void assign(const Call& call, std::uint64_t before);

    /// The same, and quicker, if `first` is the signature of a call that differs only in its tag and its place.
    void assign(const Call& call, std::uint64_t before, const Signature& first);

    std::uint64_t digest() const noexcept { return digest_; }
    const std::string& name() const noexcept { return name_; }

    /// The first of a ragged call's counts, where members must agree on them.
    std::span<const std::size_t> shown_counts() const noexcept { return shown_counts_; }
    bool has_more_counts() const noexcept { return has_more_counts_; }

    Where where() const noexcept { return place_.empty() ? Where(location_) : Where(place_); }

    /// `allreduce #41 "bias" on {0-3} (train.cpp:88)`. `shown` is the sequence number, or a message's tag.
    std::string title(std::int64_t shown, std::span<const int> members) const;

    /// "300 float32", or nothing for a call without elements.
    std::string size_text() const;

    /// Whether the two have the same kind, buffer size, root and name.
    bool resembles(const Signature& other) const noexcept;

    /// Whether the two differ only in their places in the set's order.
    bool is_repeated_by(const Signature& other) const noexcept;

    /// For a receive whose message has `bytes` and the digest `theirs`: how the two differ, as far as that tells.
    /// `value_types` are those that the sender has used.
    std::string explain_message(std::uint64_t theirs, std::size_t bytes,
                                const std::set<std::string, std::less<>>& value_types) const;

private:
    void assign_position(const Call& call, std::uint64_t before);
    void assign_place(std::string_view text);
    void copy_rare_fields(const Signature& other);
    void assign_rare_fields(const Call& call, const View& usual);
    std::uint64_t message_digest(ElementType element_type, std::size_t size) const noexcept;
    std::uint64_t mix_rare_fields(std::uint64_t digest) const noexcept;

    bool has_rare_fields_ = false;  // those from `prescale` on and the name, which a plain call does not touch
    bool has_more_counts_ = false;
    std::source_location location_;
    std::uint64_t own_digest_ = 0;  // of this call alone
    std::uint64_t digest_ = 0;
    std::string name_;
    std::string place_;  // if it was given as text
    std::vector<std::size_t> shown_counts_;
};

/// The same, with the values of a ragged call's counts.
std::vector<std::pair<std::string, std::string>> field_texts(const Signature& call);

}  // namespace tutti::detail
