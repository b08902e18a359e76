#pragma once

#include <tutti/detail/held_combine.hpp>

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace tutti::detail {

/// Whether this thread is inside the program's combine, where a wait for the engine lock would never end.
bool is_in_combine() noexcept;

/// Throws `Error` if it is.
void refuse_inside_combine();

/// Runs the program's combine for one operation. It gives the function what `ArrayCombine` promises, whatever the
/// alignment and the overlap of the operands, and catches what it throws.
class Combiner {
public:
    /// The function is not null, and the alignment is a power of two.
    Combiner(const HeldCombine& combine, std::size_t element_size) noexcept;

    std::size_t element_size() const noexcept { return element_size_; }

    /// `to` = `left` op `right`, for `count` elements. `to` may be exactly an operand. With `streams`, it is written
    /// past the caches. Does nothing once the combiner `has_failed`.
    void apply(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count, bool streams) noexcept;

    /// Calls the function just as it is given, for elements that are objects and cannot be copied as bytes.
    void apply_directly(void* to, const void* left, const void* right) noexcept;

    /// Copies `bytes` to `offset` in `element`, which it first gives the size of an element.
    void collect(std::vector<std::byte>& element, std::size_t offset, std::span<const std::byte> bytes) noexcept;

    bool has_failed() const noexcept { return is_out_of_memory_ || !failure_.empty(); }
    bool is_out_of_memory() const noexcept { return is_out_of_memory_; }

    /// Any other cause, in words that follow "rank 3 ".
    const std::string& failure() const noexcept { return failure_; }

private:
    template <class Work>
    void attempt(Work work) noexcept;

    bool is_aligned(const std::byte* address) const noexcept;
    void apply_in_blocks(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count, bool streams);

    ArrayCombine combine_;
    bool works_in_place_;
    bool is_out_of_memory_ = false;
    std::size_t element_size_;
    std::vector<std::byte> blocks_;
    std::string failure_;
};

}  // namespace tutti::detail
