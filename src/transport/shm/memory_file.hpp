// Memory that has a descriptor, so that other processes can map it.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <span>

#include "base/descriptor.hpp"

namespace tutti::detail {

inline constexpr std::size_t huge_page_bytes = 2 << 20;

constexpr std::size_t round_up(std::size_t value, std::size_t unit) noexcept {
    return (value + unit - 1) / unit * unit;
}

/// The pages that lie wholly within `bytes`.
std::span<std::byte> whole_pages_in(std::span<std::byte> bytes) noexcept;

/// Zeros of a fixed size. Returns no descriptor and sets `errno` if it fails.
Descriptor make_memory_file(const char* name, std::size_t size) noexcept;

/// Zero unless `make_memory_file` made it.
std::size_t size_of_memory_file(const Descriptor& memory) noexcept;

Descriptor duplicate(const Descriptor& memory) noexcept;

/// Whether the process may map much more than it uses. If not, that would take the room of the program's own memory, or
/// a page that the kernel has no room for would raise a signal.
bool may_map_sparsely() noexcept;

/// Maps shared `memory`, or private zeros if there is none, at an address that suits huge pages. A core dump leaves it
/// out, since it would allocate every page. Returns null and sets `errno` if it fails.
std::byte* map_aligned(const Descriptor& memory, std::size_t size, int protection) noexcept;

/// Tries to allocate the pages that lie wholly within `bytes`. Their contents stay.
void allocate_pages(std::span<std::byte> bytes) noexcept;

/// Tries to allocate the huge pages that lie wholly within `bytes`, which `map_aligned` has mapped. Their contents
/// stay.
void back_with_huge_pages(std::span<std::byte> bytes) noexcept;

/// Lets a `std::unique_ptr` own what `map_aligned` has mapped.
struct Unmap {
    void operator()(std::byte* base) const noexcept { ::munmap(base, size); }

    std::size_t size = 0;
};

/// Maps memory as `map_aligned` does, or throws `Errc::system`. A forked child does not inherit the mapping.
class Mapping {
public:
    Mapping(const Descriptor& memory, std::size_t size, int protection = PROT_READ | PROT_WRITE)
        : base_(map_aligned(memory, size, protection), {size}) {
        if (!base_) throw_errno("map memory");
        ::madvise(base_.get(), size, MADV_DONTFORK);
    }

    std::size_t size() const noexcept { return base_.get_deleter().size; }
    std::byte* at(std::size_t offset) const noexcept { return base_.get() + offset; }

private:
    std::unique_ptr<std::byte, Unmap> base_;
};

}  // namespace tutti::detail
