// What operations require of their arguments. Each check throws `BadArgument`.
#pragma once

#include <tutti/detail/call.hpp>

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "base/address_range.hpp"
#include "base/text.hpp"
#include "collectives/operations/kinds.hpp"
#include "collectives/operations/plain_arguments.hpp"

namespace tutti::detail {

/// Its text follows "rank 3 ": "passed root 7, but the set's ranks are 0 to 3".
struct BadArgument : std::runtime_error {
    using runtime_error::runtime_error;
};

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<Arguments...> text, Arguments... arguments) {
    throw BadArgument(fmt::format(text, std::move(arguments)...));
}

inline constexpr std::size_t max_name_bytes = 1024;
inline constexpr std::size_t max_place_bytes = 256;
inline constexpr std::size_t max_buffer_bytes = std::size_t{1} << 56;

inline std::size_t bytes_in(const View& buffer) noexcept { return buffer.count * buffer.element_size; }

inline AddressRange addresses_of(const View& buffer) noexcept {
    return AddressRange::of(buffer.data, bytes_in(buffer));
}

/// A buffer among many that must be kept apart. `index` says which pair of a group or block of a list it belongs to.
struct UsedRange : AddressRange {
    std::size_t index = 0;
    bool is_written = false;
};

struct Rows {
    std::size_t count;
    std::size_t length;  ///< Elements in each.
};

/// For a buffer that has passed `check_buffer`.
Rows rows_of(const View& buffer) noexcept;

void check_options(const Call& call, int size);

/// `role` is "input" or "output".
void check_buffer(const View& buffer, std::string_view role);

/// The arithmetic of `call` on `type`. Not for adasum.
Reduction checked_reduction(const Call& call, ElementType type, int size);

const HeldCombine& checked_combine(const Call& call);

/// A ragged call's `list` of rows, which must have an entry for each of `size` members. `role` is its name.
std::vector<std::size_t> checked_list(std::span<const std::size_t> list, std::string_view role, int size);

/// Where blocks of so many `rows` begin, in elements, and then their total.
std::vector<std::size_t> checked_offsets(std::span<const std::size_t> rows, std::size_t row_length,
                                         std::size_t element_size, std::string_view role);

/// The entries of `list` must add up to the rows of `input`.
void check_sum(std::span<const std::size_t> list, std::string_view role, const View& input);

/// The elements in one `part` from each of `size` members.
std::size_t checked_total(const View& part, int size);

/// `known` has been checked; `other` must be a sound buffer of its type with `count` elements. `role` is `other`'s.
void check_counterpart(const View& known, const View& other, std::string_view role, std::size_t count);

/// They must not overlap, unless `part` begins exactly `offset` elements into `whole`.
void check_apart(const View& whole, const View& part, std::size_t offset);
void check_apart(const View& one, const View& other);

void check_allreduce(const View& in, const View& out);

/// Each checks a pair of buffers for the collective of that name, and returns its arguments, without the arithmetic.
CollectiveArguments checked_reduce_scatter(const View& in, const View& out, const Membership& membership);
CollectiveArguments checked_allgather(const View& in, const View& out, const Membership& membership);

}  // namespace tutti::detail
