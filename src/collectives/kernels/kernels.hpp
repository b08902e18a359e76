// The loops behind `Reduction`. Pointers may have any alignment, and `to` may be exactly a source of the same size.
#pragma once

#include <tutti/element.hpp>
#include <tutti/options.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tutti::detail {

/// The loops for one op on one element type.
struct Kernels {
    /// Elements to partial results.
    void (*widen)(std::byte* to, const std::byte* from, std::size_t count, double prescale) noexcept;

    /// Two partial results to one.
    void (*combine)(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count) noexcept;

    /// Partial results to elements: divides, then scales, then rounds.
    void (*finish)(std::byte* to, const std::byte* from, std::size_t count, int divisor, double postscale) noexcept;

    std::uint8_t element_size;
    std::uint8_t partial_size;
};

/// One element type's kernels, in the order of `Op`. Adasum, which comes last, has none.
using KernelRow = std::array<Kernels, static_cast<std::size_t>(Op::adasum)>;

/// The best loops for this CPU, in the order of `ElementType`.
const KernelRow* choose_kernels() noexcept;

/// What `choose_kernels` gave, or null.
inline constinit std::atomic<const KernelRow*> chosen_kernels = nullptr;

/// `Reduction::refusal` must accept `op` on `type`.
inline const Kernels& find_kernels(ElementType type, Op op) noexcept {
    const KernelRow* rows = chosen_kernels.load(std::memory_order_relaxed);
    if (rows == nullptr) [[unlikely]]
        chosen_kernels = rows = choose_kernels();
    return rows[static_cast<std::size_t>(type)][static_cast<std::size_t>(op)];
}

template <class T>
T load_value(const std::byte* values, std::size_t index) noexcept {
    T value;
    std::memcpy(&value, values + index * sizeof(T), sizeof(T));
    return value;
}

template <class T>
void store_value(T value, std::byte* values, std::size_t index) noexcept {
    std::memcpy(values + index * sizeof(T), &value, sizeof(T));
}

}  // namespace tutti::detail
