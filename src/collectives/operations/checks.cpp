#include "collectives/operations/checks.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tutti::detail {

namespace {

[[gnu::noinline]] void check_shape(const View& buffer, std::string_view role) {
    const auto extents = buffer.shape->extents();
    std::size_t elements = 1;
    std::size_t bytes_but_for_zeros = buffer.element_size;  // another member may have rows where this one has none
    for (const std::size_t extent : extents) {
        elements *= extent;
        if (__builtin_mul_overflow(bytes_but_for_zeros, std::max<std::size_t>(extent, 1), &bytes_but_for_zeros)) {
            refuse("passed an {} whose shape {} overflows", role, fmt::join(extents, "x"));
        }
    }
    if (elements != buffer.count) {
        refuse("passed an {} of {} elements with the shape {}", role, buffer.count, fmt::join(extents, "x"));
    }
}

// These keep the look-up of names off the path of a sound call.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_unknown_type(const View& buffer, std::string_view role) {
    if (buffer.problem != nullptr) refuse("passed as {} a tensor that {}", role, buffer.problem);
    refuse("passed an {} whose element type is not an ElementType", role);
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_op(Op op, ElementType type, const char* reason) {
    refuse("passed op {} for {} elements: {}", name_of(op), name_of(type), reason);
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_type(std::string_view role, ElementType type, ElementType expected) {
    refuse("passed an {} of {} beside a buffer of {}", role, name_of(type), name_of(expected));
}

bool overlap(const View& one, const View& other) noexcept { return addresses_of(one).overlaps(addresses_of(other)); }

}  // namespace

Rows rows_of(const View& buffer) noexcept {
    if (buffer.shape == nullptr) return {buffer.count, 1};
    Rows rows{buffer.shape->extents().front(), 1};
    for (const std::size_t extent : buffer.shape->extents().subspan(1)) rows.length *= extent;
    return rows;
}

void check_options(const Call& call, int size) {
    if ((call.root < 0 || call.root >= size) && (call.root != any_rank || !is_receive(call.kind))) {
        if (call.root == any_rank) refuse("passed any_rank, which only a receive may");
        const char* role = is_message(call.kind) ? "peer" : "root";
        refuse("passed {} {}, but the set's ranks are 0 to {}", role, call.root, size - 1);
    }
    if (call.timeout.count() < 0) refuse("passed a negative timeout");
    if (call.name.size() > max_name_bytes) {
        refuse("passed a name of {} bytes, but the limit is {}", call.name.size(), max_name_bytes);
    }
}

void check_buffer(const View& buffer, std::string_view role) {
    std::size_t bytes = 0;
    if (buffer.type > ElementType::opaque) refuse_unknown_type(buffer, role);
    if (__builtin_mul_overflow(buffer.count, buffer.element_size, &bytes) || bytes > max_buffer_bytes) {
        refuse("passed an {} of {} elements, which no memory can hold", role, buffer.count);
    }
    if (buffer.data == nullptr && bytes > 0) refuse("passed a null {} of {} elements", role, buffer.count);
    if (buffer.shape != nullptr) check_shape(buffer, role);
}

Reduction checked_reduction(const Call& call, ElementType type, int size) {
    if (const char* reason = Reduction::refusal(type, call.op, call.prescale, call.postscale))
        refuse_op(call.op, type, reason);
    return {type, call.op, call.prescale, call.postscale, size};
}

const HeldCombine& checked_combine(const Call& call) {
    const ArrayCombine& combine = call.more->combine->erased;
    if (combine.function == nullptr) refuse("passed a combine whose function is null");
    if (!std::has_single_bit(combine.alignment))
        refuse("passed a combine with the alignment {}, which is no power of two", combine.alignment);
    return *call.more->combine;
}

std::vector<std::size_t> checked_list(std::span<const std::size_t> list, std::string_view role, int size) {
    if (std::ssize(list) != size)
        refuse("passed {} with {} entries, but the set has {} members", role, list.size(), size);
    for (const std::size_t entry : list) {
        if (const auto value = static_cast<std::ptrdiff_t>(entry); value < 0)
            refuse("passed {} with the negative entry {}", role, value);
    }
    return {list.begin(), list.end()};
}

std::vector<std::size_t> checked_offsets(std::span<const std::size_t> rows, std::size_t row_length,
                                         std::size_t element_size, std::string_view role) {
    std::vector<std::size_t> offsets{0};
    for (const std::size_t count : rows) {
        std::size_t elements = 0;
        if (__builtin_mul_overflow(count, row_length, &elements) ||
            elements > max_buffer_bytes / element_size - offsets.back()) {
            refuse("passed {} that add up to more than any memory can hold", role);
        }
        offsets.push_back(offsets.back() + elements);
    }
    return offsets;
}

void check_sum(std::span<const std::size_t> list, std::string_view role, const View& input) {
    std::size_t total = 0;
    for (const std::size_t entry : list) {
        if (__builtin_add_overflow(total, entry, &total)) refuse("passed {} whose sum overflows", role);
    }
    if (const std::size_t rows = rows_of(input).count; total != rows) {
        refuse("passed {} that add up to {}, but an input of {} {}", role, total, rows,
               input.shape != nullptr ? "rows" : "elements");
    }
}

std::size_t checked_total(const View& part, int size) {
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(bytes_in(part), static_cast<std::size_t>(size), &bytes) || bytes > max_buffer_bytes) {
        refuse("passed a buffer of {} elements, whose total over the set no memory can hold", part.count);
    }
    return part.count * static_cast<std::size_t>(size);
}

void check_counterpart(const View& known, const View& other, std::string_view role, std::size_t count) {
    check_buffer(other, role);
    if (known.type != other.type || known.element_size != other.element_size) refuse_type(role, other.type, known.type);
    if (other.count != count) refuse("passed an {} of {} elements, but it must have {}", role, other.count, count);
    if (other.shape != nullptr && known.shape == nullptr && rows_of(other).length != 1) {
        refuse("passed a shape with the {} alone; give it to the other buffer", role);
    }
}

void check_apart(const View& whole, const View& part, std::size_t offset) {
    if (overlap(whole, part) && part.data != static_cast<const std::byte*>(whole.data) + offset * whole.element_size) {
        refuse("passed an input and an output that partly overlap; keep them apart, or exactly in place");
    }
}

void check_apart(const View& one, const View& other) {
    if (overlap(one, other)) refuse("passed an input and an output that overlap");
}

void check_allreduce(const View& in, const View& out) {
    check_buffer(in, "input");
    check_counterpart(in, out, "output", in.count);
    check_apart(in, out, 0);
}

CollectiveArguments checked_reduce_scatter(const View& in, const View& out, const Membership& membership) {
    check_buffer(in, "input");
    const Rows rows = rows_of(in);
    const Blocks blocks = Blocks::even(rows.count, membership.size(), rows.length);
    check_counterpart(in, out, "output", blocks.count(membership.rank));
    check_apart(in, out, blocks.offset(membership.rank));
    return block_arguments(Collective::reduce_scatter, {in.data, out.data, in.element_size}, blocks, membership);
}

CollectiveArguments checked_allgather(const View& in, const View& out, const Membership& membership) {
    check_buffer(in, "input");
    const Blocks blocks{.each = in.count};
    check_counterpart(in, out, "output", checked_total(in, membership.size()));
    check_apart(out, in, blocks.offset(membership.rank));
    return block_arguments(Collective::allgather, {in.data, out.data, in.element_size}, blocks, membership);
}

}  // namespace tutti::detail
