#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <new>
#include <utility>

namespace tutti::detail {

/// Recycles small objects, and frees them all when it is destroyed. It takes the place of
/// `std::pmr::unsynchronized_pool_resource`, which in GCC 12 can return null when memory runs out.
class NodePool final : public std::pmr::memory_resource {
    struct Idle {
        Idle* next;
    };

    static constexpr std::size_t unit = alignof(std::max_align_t);
    static constexpr std::size_t largest = 512;

    static bool is_pooled(std::size_t bytes, std::size_t alignment) noexcept {
        return bytes > 0 && bytes <= largest && alignment <= unit;
    }

    void* do_allocate(std::size_t bytes, std::size_t alignment) override {
        if (!is_pooled(bytes, alignment)) return chunks_.upstream_resource()->allocate(bytes, alignment);
        const std::size_t index = (bytes - 1) / unit;
        Idle*& idle = idle_[index];
        return idle != nullptr ? std::exchange(idle, idle->next) : chunks_.allocate((index + 1) * unit, unit);
    }

    void do_deallocate(void* node, std::size_t bytes, std::size_t alignment) override {
        if (!is_pooled(bytes, alignment)) return chunks_.upstream_resource()->deallocate(node, bytes, alignment);
        Idle*& idle = idle_[(bytes - 1) / unit];
        idle = new (node) Idle{idle};
    }

    bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override { return this == &other; }

    std::pmr::monotonic_buffer_resource chunks_{std::pmr::new_delete_resource()};
    std::array<Idle*, largest / unit> idle_{};  // by size
};

}  // namespace tutti::detail
