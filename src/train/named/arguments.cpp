#include "train/named/arguments.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "base/floating.hpp"
#include "base/text.hpp"
#include "train/named/request.hpp"

namespace tutti::detail::named {

namespace {

constexpr std::size_t largest_buffer = std::size_t{1} << 56;
constexpr std::uintptr_t stream_of_each_thread = 2;  // cudaStreamPerThread

struct Refusal : std::runtime_error {
    using runtime_error::runtime_error;
};

template <class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> text, Arguments... arguments) {
    if (!holds) throw Refusal(fmt::format(text, std::move(arguments)...));
}

std::size_t rows_in(const ConstBuffer& buffer) {
    return buffer.shape().extents().empty() ? buffer.count() : buffer.shape().extents().front();
}

std::size_t row_length(const ConstBuffer& buffer) {
    const auto extents = buffer.shape().extents();
    std::size_t length = 1;
    for (std::size_t index = 1; index < extents.size(); ++index) length *= extents[index];
    return length;
}

void check_alone(const ConstBuffer& buffer, std::string_view role) {
    if (const char* problem = view_of(buffer).problem) require(false, "passed as {} a tensor that {}", role, problem);
    require(buffer.type() <= ElementType::opaque, "passed an {} whose element type is not an ElementType", role);
    require(buffer.count() <= largest_buffer / buffer.element_size(),
            "passed an {} of {} elements, which no memory can hold", role, buffer.count());
    require(buffer.data() != nullptr || buffer.count() == 0, "passed a null {} of {} elements", role, buffer.count());
    require(reinterpret_cast<std::uintptr_t>(view_of(buffer).stream) != stream_of_each_thread,
            "passed an {} on the per-thread default stream, which another thread cannot use; create a stream", role);

    const auto extents = buffer.shape().extents();
    std::size_t bytes = buffer.element_size();
    const bool overflows = std::ranges::any_of(extents, [&](std::size_t extent) {
        return __builtin_mul_overflow(bytes, std::max<std::size_t>(extent, 1), &bytes);
    });
    require(!overflows && rows_in(buffer) * row_length(buffer) == buffer.count(),
            "passed an {} of {} elements with the shape {}", role, buffer.count(), fmt::join(extents, "x"));
}

void check_output(const ConstBuffer& in, const ConstBuffer& out, std::size_t count) {
    check_alone(out, "output");
    require(in.type() == out.type() && in.element_size() == out.element_size(),
            "passed an output of {} beside an input of {}", name_of(out.type()), name_of(in.type()));
    require(out.count() == count, "passed an output of {} elements, but it must have {}", out.count(), count);
    require(!in.shape().extents().empty() || row_length(out) == 1,
            "passed a shape with the output alone; give it to the input");
}

/// They overlap only if `part` begins `offset` elements into `whole`.
void check_in_place(const ConstBuffer& whole, const ConstBuffer& part, std::size_t offset) {
    const AddressRange outer(whole);
    const AddressRange inner(part);
    require(!outer.overlaps(inner) || inner.begin == outer.begin + offset * whole.element_size(),
            "passed an input and an output that partly overlap; keep them apart, or exactly in place");
}

void check_arithmetic(const Call& call, ElementType type) {
    const bool is_bitwise = call.op >= Op::bit_and && call.op <= Op::bit_xor;
    const bool is_adasum = call.op == Op::adasum;
    require(!is_adasum || call.kind == Kind::allreduce, "passed op adasum, which is for allreduce alone");
    const bool is_defined = is_floating(type) ? !is_bitwise : !is_adasum;
    require(type < ElementType::opaque && call.op <= Op::adasum && is_defined &&
                (type != ElementType::boolean || call.op != Op::average),
            "passed op {}, which is not for {} elements", name_of(call.op), name_of(type));

    const bool is_in_float = is_floating(type) && type != ElementType::float64 && !is_adasum;
    const double limit = is_in_float ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    for (const double scale : {call.prescale, call.postscale}) {
        require(scale == 1 || (std::abs(scale) <= limit && !is_bitwise && type != ElementType::boolean),
                "passed the scale {}, which op {} on {} elements cannot take", scale, name_of(call.op), name_of(type));
    }
}

void check_splits(std::span<const std::size_t> splits, std::size_t rows, std::size_t size) {
    require(splits.size() == size, "passed splits with {} entries, but the set has {} members", splits.size(), size);
    for (const std::size_t split : splits) {
        const auto value = static_cast<std::ptrdiff_t>(split);
        require(value >= 0, "passed splits with the negative entry {}", value);
    }
    std::size_t total = 0;
    const bool overflows =
        std::ranges::any_of(splits, [&](std::size_t split) { return __builtin_add_overflow(total, split, &total); });
    require(!overflows && total == rows, "passed splits that do not add up to the input's {} rows", rows);
}

void check_call(const Call& call, const ConstBuffer& in, const ConstBuffer& out, const ProcessSet& set) {
    require(call.name.empty(), "passed a second name among the options");
    require(call.timeout.count() >= 0, "passed a negative timeout");
    require(call.root >= 0 && call.root < set.size(), "passed root {}, but the set's ranks are 0 to {}", call.root,
            set.size() - 1);
    check_alone(in, "input");
    const std::size_t size = set.members().size();
    switch (call.kind) {
    case Kind::allreduce:
        check_arithmetic(call, in.type());
        check_output(in, out, in.count());
        return check_in_place(in, out, 0);
    case Kind::reduce_scatter: {
        const Share share = set.share_of(rows_in(in));
        check_arithmetic(call, in.type());
        check_output(in, out, share.count * row_length(in));
        return check_in_place(in, out, share.offset * row_length(in));
    }
    case Kind::allgather:
        require(in.count() <= largest_buffer / size, "passed an input whose total over the set no memory can hold");
        check_output(in, out, in.count() * size);
        return check_in_place(out, in, in.count() * static_cast<std::size_t>(set.rank()));
    case Kind::alltoall:
        require(rows_in(in) % size == 0, "passed {} rows, which do not divide among {} ranks; use alltoall_ragged",
                rows_in(in), size);
        check_output(in, out, in.count());
        return check_in_place(in, out, 0);
    case Kind::alltoall_ragged: return check_splits(call.more->splits, rows_in(in), size);
    default: return;
    }
}

}  // namespace

std::string fault_in(const Call& call, const ConstBuffer& in, const ConstBuffer& out, const ProcessSet& set) {
    try {
        check_call(call, in, out, set);
    } catch (const Refusal& refusal) {
        return refusal.what();
    }
    return {};
}

}  // namespace tutti::detail::named
