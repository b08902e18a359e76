#pragma once

#include <sys/mman.h>

#include <cstddef>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// Maps shared `memory`, or private zeros if there is none. A forked child does not inherit it.
class Mapping {
public:
    Mapping(const Descriptor& memory, std::size_t size, int protection = PROT_READ | PROT_WRITE)
        : base_(::mmap(nullptr, size, protection, memory ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, memory.get(), 0)),
          size_(size) {
        if (base_ == MAP_FAILED) throw_errno("map memory");
        ::madvise(base_, size_, MADV_DONTFORK);
        ::madvise(base_, size_, MADV_DONTDUMP);  // a core dump would allocate every page
    }
    Mapping(const Mapping&) = delete;
    ~Mapping() { ::munmap(base_, size_); }

    std::size_t size() const noexcept { return size_; }
    std::byte* at(std::size_t offset) const noexcept { return static_cast<std::byte*>(base_) + offset; }

private:
    void* base_;
    std::size_t size_;
};

}  // namespace tutti::detail
