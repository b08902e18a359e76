#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "transport/shm/memory_file.hpp"

namespace tutti::detail {

/// Maps shared `memory`, or private zeros if there is none. A forked child does not inherit it.
class Mapping {
public:
    Mapping(const Descriptor& memory, std::size_t size, int protection = PROT_READ | PROT_WRITE)
        : base_(map_aligned(memory, size, protection)), size_(size) {
        if (base_ == nullptr) throw_errno("map memory");
        ::madvise(base_, size_, MADV_DONTFORK);
    }
    Mapping(const Mapping&) = delete;
    ~Mapping() { ::munmap(base_, size_); }

    std::size_t size() const noexcept { return size_; }
    std::byte* at(std::size_t offset) const noexcept { return base_ + offset; }

private:
    std::byte* base_;
    std::size_t size_;
};

}  // namespace tutti::detail
