#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <utility>

namespace tutti::detail {

/// Recycles scratch memory, so that a warm operation allocates nothing. It keeps a bounded amount idle.
class BlockPool {
public:
    /// Memory that returns to the pool when this is destroyed. It is aligned to a cache line.
    class Block {
    public:
        Block() = default;
        Block(Block&& other) noexcept
            : pool_(other.pool_), data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

        Block& operator=(Block other) noexcept {
            std::swap(pool_, other.pool_);
            std::swap(data_, other.data_);
            std::swap(size_, other.size_);
            return *this;
        }

        ~Block() {
            if (data_ != nullptr) pool_->give_back(data_, size_);
        }

        std::byte* data() const noexcept { return static_cast<std::byte*>(data_); }
        std::size_t size() const noexcept { return size_; }

    private:
        friend BlockPool;
        Block(BlockPool& pool, void* data, std::size_t size) noexcept : pool_(&pool), data_(data), size_(size) {}

        BlockPool* pool_ = nullptr;
        void* data_ = nullptr;
        std::size_t size_ = 0;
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
        return {*this, std::exchange(idle, idle->next), size};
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
