#include "collectives/kernels/combiner.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <exception>
#include <utility>

#include "base/copy.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t combined_block_bytes = 2048;  // three of them stay in the first-level cache
constexpr std::size_t longest_cause = 1024;

constinit thread_local bool is_inside_combine = false;

}  // namespace

bool is_in_combine() noexcept { return is_inside_combine; }

void refuse_inside_combine() {
    if (is_inside_combine)
        throw Error(Errc::invalid_argument, "a combine must not call tutti, since it runs inside tutti");
}

Combiner::Combiner(const HeldCombine& combine, std::size_t element_size) noexcept
    : combine_(combine.erased), works_in_place_(combine.works_in_place), element_size_(element_size) {
    combine_.alignment = std::min(combine_.alignment, std::size_t{1} << std::countr_zero(element_size));
}

template <class Work>
void Combiner::attempt(Work work) noexcept {
    if (has_failed()) return;
    const bool was_inside = std::exchange(is_inside_combine, true);
    is_out_of_memory_ = !if_memory_allows([&] {
        try {
            work();
        } catch (const std::bad_alloc&) {
            throw;
        } catch (const std::exception& error) {
            failure_ = "passed a combine that threw " + quote(std::string_view(error.what()).substr(0, longest_cause));
        } catch (...) {
            failure_ = "passed a combine that threw an exception of unknown type";
        }
    });
    is_inside_combine = was_inside;
}

bool Combiner::is_aligned(const std::byte* address) const noexcept {
    return (reinterpret_cast<std::uintptr_t>(address) & (combine_.alignment - 1)) == 0;
}

void Combiner::apply(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count,
                     bool streams) noexcept {
    if (count == 0) return;
    attempt([&] {
        const bool overlaps = !works_in_place_ && (to == left || to == right);
        if (streams || overlaps || !is_aligned(to) || !is_aligned(left) || !is_aligned(right))
            return apply_in_blocks(to, left, right, count, streams);
        combine_.function(combine_.context, to, left, right, count);
    });
}

void Combiner::apply_directly(void* to, const void* left, const void* right) noexcept {
    attempt([&] { combine_.function(combine_.context, to, left, right, 1); });
}

void Combiner::collect(std::vector<std::byte>& element, std::size_t offset, std::span<const std::byte> bytes) noexcept {
    attempt([&] {
        element.resize(element_size_);
        copy_bytes(element.data() + offset, bytes.data(), bytes.size());
    });
}

/// The result goes through a block of the combiner's, and so does an operand that is not aligned.
void Combiner::apply_in_blocks(std::byte* to, const std::byte* left, const std::byte* right, std::size_t count,
                               bool streams) {
    // A power of two, so that the blocks are whole cache lines and suit the vectorised part of the function.
    const std::size_t step = std::bit_ceil(std::max<std::size_t>(combined_block_bytes / element_size_, 1));
    const std::size_t room = std::min(step, count) * element_size_;
    const std::size_t alignment = std::max<std::size_t>(combine_.alignment, 64);
    if (blocks_.size() < 3 * room + alignment) blocks_.resize(3 * room + alignment);
    std::byte* const result = blocks_.data() + (-reinterpret_cast<std::uintptr_t>(blocks_.data()) & (alignment - 1));
    for (std::size_t done = 0; done < count; done += step) {
        const std::size_t length = std::min(step, count - done);
        const std::size_t offset = done * element_size_;
        const std::size_t bytes = length * element_size_;
        const auto aligned = [&](const std::byte* operand, std::byte* block) -> const void* {
            return is_aligned(operand) ? operand + offset : std::memcpy(block, operand + offset, bytes);
        };
        combine_.function(combine_.context, result, aligned(left, result + room), aligned(right, result + 2 * room),
                          length);
        if (streams) {
            stream_part(to + offset, result, bytes);
        } else {
            copy_bytes(to + offset, result, bytes);
        }
    }
    if (streams) end_stream();
}

}  // namespace tutti::detail
