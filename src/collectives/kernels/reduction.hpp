#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <cstddef>
#include <cstdint>

namespace tutti::detail {

/// How values are stored. A partial result can be wider than an element: `float` for the half and 8-bit types, so that
/// they are rounded once, and a wider integer for an integer average, so that it cannot overflow.
enum class Form : std::uint8_t { element, partial };

/// As elements, one member's untouched input, which is prescaled as it is read. Or a partial result.
struct Operand {
    const std::byte* data;
    Form form;
};

/// As elements, the final result, which is averaged, postscaled and rounded as it is written. Or a partial result.
struct Target {
    std::byte* data;
    Form form;
    bool streams = false;  ///< `combine` writes it past the caches.
};

class Combiner;
struct Kernels;

/// The arithmetic of one operation. It is cheap to make and to copy, and never allocates.
///
/// Pointers may have any alignment. A target may be exactly an operand of the same size; otherwise they do not overlap.
/// An element's result does not depend on its position, on `count` or on the CPU's vector width.
///
/// Half types are computed in `float`, scales included. A NaN operand makes any result NaN, and -0 is less than +0.
/// Integer sums and products wrap. An integer is scaled in `long double`, truncated toward zero and clamped to its
/// type. On `bool`, sum and max are "or", and product and min are "and".
class Reduction {
public:
    /// Why `op` cannot be applied to `type` with these scales, as a phrase for a message. Null if it can.
    static const char* refusal(ElementType type, Op op, double prescale, double postscale) noexcept;

    /// For operations that reduce nothing.
    Reduction() = default;

    /// There must be no `refusal`. An average divides by `members`.
    Reduction(ElementType type, Op op, double prescale, double postscale, int members) noexcept;

    /// The program's own, whose partial results are elements. Of the functions below, only `combiner` serves it.
    explicit Reduction(Combiner& own) noexcept : combiner_(&own) {}

    /// Null unless the reduction is the program's own.
    Combiner* combiner() const noexcept { return combiner_; }

    /// The bytes in one value of a partial result: a power of two, at most 16. It is 1 if nothing is reduced.
    std::size_t partial_size() const noexcept;

    /// Whether a partial result can be made elements and go on, at the price of a rounding.
    bool is_plain_half_sum() const noexcept { return is_plain_half_sum_; }

    /// The bytes in one value.
    std::size_t size_in(Form form) const noexcept;

    /// `to` = `left` op `right`, for `count` values.
    void combine(Target to, Operand left, Operand right, std::size_t count) const noexcept;

    /// Whether an input or the final result differs from a partial result.
    bool converts() const noexcept { return widens_ || finishes_; }

    /// `combine` for a reduction that `converts` nothing, on `size` bytes of each operand.
    void combine_bytes(std::byte* to, const std::byte* left, const std::byte* right, std::size_t size) const noexcept;

    /// `to` = `from`, for `count` values: the reduction of a single operand.
    void convert(Target to, Operand from, std::size_t count) const noexcept;

private:
    bool needs_widening(Operand from) const noexcept { return widens_ && from.form == Form::element; }
    bool needs_finishing(Target to) const noexcept { return finishes_ && to.form == Form::element; }

    void note_conversions(ElementType type, Op op, int members) noexcept;
    const std::byte* as_partial(Operand from, std::size_t first, std::size_t count, std::byte* block) const noexcept;
    void combine_streaming(Target to, Operand left, Operand right, std::size_t count) const noexcept;
    void combine_in_blocks(Target to, Operand left, Operand right, std::size_t count) const noexcept;

    const Kernels* kernels_ = nullptr;
    Combiner* combiner_ = nullptr;
    double prescale_ = 1;
    double postscale_ = 1;
    int divisor_ = 1;
    bool widens_ = false;    ///< An input differs from the partial result of it alone.
    bool finishes_ = false;  ///< The final result differs from the complete partial one.
    bool is_plain_half_sum_ = false;
};

}  // namespace tutti::detail
