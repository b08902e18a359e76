// A queue of frames from one process to another, in memory that both have mapped and that starts as zeros.
//
//   | progress | cell, cell, ... | payload area |
//
// A frame takes one cell. A small payload sits in the cell, in the cache line of its stamp and header, and a larger one
// in the payload area. The reader polls the stamp of the next cell, and the writer looks at the progress only when the
// ring seems full, so a small frame moves one cache line between the cores.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "transport/shm/copier.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

class Ring {
public:
    /// Frames and payload bytes since the start. Both wrap round.
    struct alignas(8) Position {
        std::uint32_t frames = 0;
        std::uint32_t bytes = 0;

        friend bool operator==(Position, Position) = default;
    };

    static constexpr std::uint32_t cell_count = 64;

    /// `capacity` is the size of the payload area, a power of two. A payload may take up to a quarter of it.
    static constexpr std::size_t footprint(std::size_t capacity) noexcept { return sizeof(Head) + capacity; }

    Ring(std::byte* memory, std::size_t capacity) noexcept
        : head_(reinterpret_cast<Head*>(memory)),
          area_(memory + sizeof(Head)),
          capacity_(static_cast<std::uint32_t>(capacity)) {}

protected:
    /// Two cache lines, since some CPUs fetch them in pairs.
    struct alignas(128) Cell {
        std::atomic<std::uint32_t> stamp;  ///< The frame's number, from 1.
        std::uint32_t size;
        FrameHeader header;
        std::array<std::byte, 88> payload;
    };

    struct alignas(4096) Head {
        std::atomic<Position> progress;  ///< The reader's.
        std::array<Cell, cell_count> cells;
    };
    static_assert(std::atomic<Position>::is_always_lock_free);

    struct Slot {
        Cell& cell;
        std::byte* payload;
        Position next;
    };

    /// Where the frame at `position_` goes. Both ends work it out alike.
    Slot slot(std::size_t size) const noexcept {
        Cell& cell = next_cell();
        if (size <= cell.payload.size()) return {cell, cell.payload.data(), {position_.frames + 1, position_.bytes}};
        const auto taken = static_cast<std::uint32_t>(size + 63) & ~63U;
        const std::uint32_t before_end = capacity_ - (position_.bytes & (capacity_ - 1));
        const std::uint32_t begin = position_.bytes + (taken <= before_end ? 0 : before_end);
        return {cell, area_ + (begin & (capacity_ - 1)), {position_.frames + 1, begin + taken}};
    }

    Cell& next_cell() const noexcept { return head_->cells[position_.frames % cell_count]; }

    Head* head_;
    std::byte* area_;
    std::uint32_t capacity_;
    Position position_;
    Position progress_;  ///< What this end last saw in `Head::progress`, or wrote there.
};

class RingWriter : Ring {
public:
    using Ring::Ring;

    bool try_write(const FrameHeader& header, std::span<const std::byte> payload) noexcept {
        const Slot to = slot(payload.size());
        if (!fits(to.next) && !(look_for_room() && fits(to.next))) return false;
        if (payload.size() > to.cell.payload.size()) {
            copier_.copy(to.payload, payload);
        } else if (!payload.empty()) {
            std::memcpy(to.payload, payload.data(), payload.size());
        }
        to.cell.size = static_cast<std::uint32_t>(payload.size());
        to.cell.header = header;
        to.cell.stamp.store(to.next.frames, std::memory_order_release);
        position_ = to.next;
        return true;
    }

    /// Whether the reader has made room since the last look.
    bool look_for_room() noexcept {
        const Position seen = progress_;
        progress_ = head_->progress.load(std::memory_order_acquire);
        return progress_ != seen;
    }

private:
    bool fits(Position end) const noexcept {
        return end.frames - progress_.frames <= cell_count && end.bytes - progress_.bytes <= capacity_;
    }

    Copier copier_;
};

class RingReader : Ring {
public:
    using Ring::Ring;

    bool has_frame() const noexcept {
        return next_cell().stamp.load(std::memory_order_acquire) == position_.frames + 1;
    }

    /// Lends the next frame to `take(header, payload)`. There must be one.
    template <class Take>
    void read(Take take) {
        const std::size_t size = next_cell().size;
        const Slot from = slot(size);
        position_ = from.next;
        take(from.cell.header, std::span<const std::byte>(from.payload, size));
    }

    /// Gives the room of the frames read back to the writer, once it is an eighth of the ring; returns whether it did.
    /// A writer is refused only when over half is taken, so it never waits for the remainder.
    bool release() noexcept {
        if (position_.frames - progress_.frames < cell_count / 8 && position_.bytes - progress_.bytes < capacity_ / 8) {
            return false;
        }
        progress_ = position_;
        head_->progress.store(progress_, std::memory_order_release);
        return true;
    }
};

}  // namespace tutti::detail
