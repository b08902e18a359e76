#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace tutti::detail {

/// Recycles scratch memory, so that a warm operation allocates nothing. It keeps a bounded amount idle.
class BlockPool {
    struct GiveBack {
        void operator()(std::byte* data) const noexcept { pool->give_back(data, size); }

        BlockPool* pool;
        std::size_t size;
    };

public:
    /// Memory that returns to the pool when this is destroyed. It is aligned to a cache line.
    class Block {
    public:
        Block() = default;

        std::byte* data() const noexcept { return memory_.get(); }
        std::size_t size() const noexcept { return memory_ ? memory_.get_deleter().size : 0; }

    private:
        friend BlockPool;
        Block(void* data, GiveBack deleter) noexcept : memory_(static_cast<std::byte*>(data), deleter) {}

        std::unique_ptr<std::byte, GiveBack> memory_;
    };

    BlockPool() = default;
    BlockPool(const BlockPool&) = delete;

    ~BlockPool() {
        for (Idle* idle : idle_) {
            while (idle != nullptr) ::operator delete(std::exchange(idle, idle->next), alignment);
        }
    }

    /// At least `bytes` bytes.
    Block take(std::size_t bytes) {
        const std::size_t size = std::bit_ceil(std::max<std::size_t>(bytes, 128));
        Idle*& idle = idle_[std::countr_zero(size)];
        if (idle == nullptr) {
            idle = new (::operator new(size, alignment)) Idle{};
        } else {
            idle_bytes_ -= size;
        }
        used_bytes_ += size;
        return {std::exchange(idle, idle->next), {this, size}};
    }

    std::size_t used_bytes() const noexcept { return used_bytes_; }

private:
    struct Idle {
        Idle* next;
    };

    static constexpr std::align_val_t alignment{64};
    static constexpr std::size_t max_idle_bytes = 16 << 20;

    [[gnu::noinline]] void give_back(void* data, std::size_t size) noexcept {
        used_bytes_ -= size;
        if (idle_bytes_ + size > max_idle_bytes) return ::operator delete(data, alignment);
        Idle*& idle = idle_[std::countr_zero(size)];
        idle = new (data) Idle{idle};
        idle_bytes_ += size;
    }

    std::array<Idle*, 64> idle_{};  // by the logarithm of their size
    std::size_t idle_bytes_ = 0;
    std::size_t used_bytes_ = 0;
};

}  // namespace tutti::detail
