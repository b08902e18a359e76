// The code of a block of floats is a `bfloat16`, its *unit*, and for each element a *level*, an integer of which the
// element is nearly so many units. The unit is 1/127 of the element with the largest magnitude, sign included, rounded
// away from zero. With 8 bits, every integer from -127 to 127 is a level. With 4 bits, 16 of them are.
//
// A level times a unit is exact and never denormal, so a code means the same bits to every processor in every mode.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace tutti::detail {

class Quantizer {
public:
    static constexpr std::size_t block_length = 128;
    using Block = std::array<float, block_length>;

    /// The loops over a whole block, for one number of bits and one instruction set.
    struct Loops {
        void (*encode)(const float* values, float divisor, std::byte* code, float* errors) noexcept;
        void (*decode)(const std::byte* code, float* values) noexcept;
        void (*add)(const std::byte* code, float* sums) noexcept;
    };

    /// `bits` is 8 or 4.
    explicit Quantizer(int bits) noexcept;

    std::size_t code_bytes() const noexcept { return code_bytes_; }

    /// Encodes `values / divisor`, which may be fewer than a block. `errors` is empty, or receives what the code times
    /// `divisor` lacks of each value. If a value is not finite, the code stands for NaNs and the errors are zeros.
    void encode(std::span<const float> values, float divisor, std::byte* code, std::span<float> errors) const noexcept;

    /// Writes the block's first elements.
    void decode(const std::byte* code, std::span<float> values) const noexcept;

    void add(const std::byte* code, Block& sums) const noexcept { loops_.add(code, sums.data()); }

private:
    Loops loops_;
    std::size_t code_bytes_;
};

}  // namespace tutti::detail
