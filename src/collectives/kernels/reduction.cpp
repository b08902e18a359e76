#include "collectives/kernels/reduction.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/copy.hpp"
#include "collectives/kernels/kernels.hpp"

namespace tutti::detail {
namespace {

/// Room for partial results between two loops. It stays in the first-level cache.
struct alignas(64) Block : std::array<std::byte, 2048> {};

constexpr bool is_bitwise(Op op) noexcept { return op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor; }

constexpr bool is_integral(ElementType type) noexcept { return type <= ElementType::boolean; }

const char* scale_refusal(ElementType type, Op op, double scale) noexcept {
    if (scale == 1) return nullptr;
    if (!std::isfinite(scale)) return "prescale and postscale must be finite";
    if (type == ElementType::boolean) return "bool values cannot be scaled";
    if (is_bitwise(op)) return "a bitwise op cannot be scaled";
    const bool is_double = type == ElementType::float64 || type == ElementType::complex128;
    if (!is_integral(type) && !is_double && std::abs(scale) > std::numeric_limits<float>::max()) {
        return "prescale and postscale must fit in a float for this element type";
    }
    return nullptr;
}

}  // namespace

const char* Reduction::refusal(ElementType type, Op op, double prescale, double postscale) noexcept {
    if (type >= ElementType::opaque) return "only numbers and bool values can be reduced, unless you pass a combine";
    if (op == Op::sum && prescale == 1 && postscale == 1) return nullptr;
    if (op == Op::adasum) return "adasum is for allreduce alone";
    if (op > Op::adasum) return "the op is not one of tutti::Op";
    if (type == ElementType::boolean && op == Op::average) return "bool values have no average";
    if (!is_integral(type) && is_bitwise(op)) return "a bitwise op needs integers or bool values";
    if (is_complex(type) && op > Op::product) return "complex numbers have no order";
    if (const char* reason = scale_refusal(type, op, prescale)) return reason;
    return scale_refusal(type, op, postscale);
}

Reduction::Reduction(ElementType type, Op op, double prescale, double postscale, int members) noexcept
    : kernels_(&find_kernels(type, op)), prescale_(prescale), postscale_(postscale) {
    if (prescale != 1 || postscale != 1 || op == Op::average || kernels_->partial_size != kernels_->element_size)
        note_conversions(type, op, members);
}

[[gnu::noinline]] void Reduction::note_conversions(ElementType type, Op op, int members) noexcept {
    const bool is_wider = kernels_->partial_size != kernels_->element_size;
    divisor_ = op == Op::average ? members : 1;
    widens_ = is_wider || prescale_ != 1;
    finishes_ = is_wider || postscale_ != 1 || divisor_ != 1;
    is_plain_half_sum_ = is_wider && op == Op::sum && is_floating(type) && prescale_ == 1 && postscale_ == 1;
}

std::size_t Reduction::partial_size() const noexcept { return kernels_ ? kernels_->partial_size : 1; }

void Reduction::combine(Target to, Operand left, Operand right, std::size_t count) const noexcept {
    if (to.streams) {
        combine_streaming(to, left, right, count);
    } else if (needs_widening(left) || needs_widening(right) || needs_finishing(to)) {
        combine_in_blocks(to, left, right, count);
    } else {
        kernels_->combine(to.data, left.data, right.data, count);
    }
}

void Reduction::combine_bytes(std::byte* to, const std::byte* left, const std::byte* right,
                              std::size_t size) const noexcept {
    kernels_->combine(to, left, right, size >> std::countr_zero(kernels_->element_size));
}

[[gnu::noinline]] void Reduction::convert(Target to, Operand from, std::size_t count) const noexcept {
    if (needs_finishing(to)) {
        Block block;
        const std::size_t step = block.size() / kernels_->partial_size;
        for (std::size_t first = 0; first < count; first += step) {
            const std::size_t length = std::min(step, count - first);
            const std::byte* partial = as_partial(from, first, length, block.data());
            kernels_->finish(to.data + first * kernels_->element_size, partial, length, divisor_, postscale_);
        }
    } else if (needs_widening(from)) {
        kernels_->widen(to.data, from.data, count, prescale_);
    } else if (count > 0 && to.data != from.data) {
        copy_bytes(to.data, from.data, count * kernels_->partial_size);
    }
}

std::size_t Reduction::size_in(Form form) const noexcept {
    return form == Form::element ? kernels_->element_size : kernels_->partial_size;
}

/// `count` values from `first` on, as partial results: where they are, or else widened into `block`.
const std::byte* Reduction::as_partial(Operand from, std::size_t first, std::size_t count,
                                       std::byte* block) const noexcept {
    const std::byte* values = from.data + first * size_in(from.form);
    if (!needs_widening(from)) return values;
    kernels_->widen(block, values, count, prescale_);
    return block;
}

[[gnu::noinline]] void Reduction::combine_streaming(Target to, Operand left, Operand right,
                                                    std::size_t count) const noexcept {
    Block block;
    const std::size_t size = size_in(to.form);
    const auto advanced = [&](Operand from, std::size_t by) {
        return Operand{from.data + by * size_in(from.form), from.form};
    };
    for (std::size_t first = 0; first < count;) {
        // All parts but the first begin on a cache line, since only whole lines can be streamed.
        const std::size_t lead = reinterpret_cast<std::uintptr_t>(to.data + first * size) % alignof(Block);
        const std::size_t length = std::min((block.size() - lead) / size, count - first);
        combine({block.data(), to.form}, advanced(left, first), advanced(right, first), length);
        stream_part(to.data + first * size, block.data(), length * size);
        first += length;
    }
    end_stream();
}

// Out of line, so that the plain case does not pay for this stack frame.
[[gnu::noinline]] void Reduction::combine_in_blocks(Target to, Operand left, Operand right,
                                                    std::size_t count) const noexcept {
    Block left_block;
    Block right_block;
    const std::size_t step = left_block.size() / kernels_->partial_size;
    for (std::size_t first = 0; first < count; first += step) {
        const std::size_t length = std::min(step, count - first);
        const std::byte* left_values = as_partial(left, first, length, left_block.data());
        const std::byte* right_values = as_partial(right, first, length, right_block.data());
        std::byte* target = to.data + first * size_in(to.form);
        if (needs_finishing(to)) {
            kernels_->combine(left_block.data(), left_values, right_values, length);
            kernels_->finish(target, left_block.data(), length, divisor_, postscale_);
        } else {
            kernels_->combine(target, left_values, right_values, length);
        }
    }
}

}  // namespace tutti::detail
