// A queue of frames from one process to another, in memory that both have mapped and that starts as zeros.
//
//   | progress | cell, cell, ... | payload area |
//
// A frame takes one cell. A small payload sits in the cell, in the cache line of its stamp and header, and a larger one
// in the payload area. The reader polls the stamp of the next cell, and the writer looks at the progress only when the
// ring buffer seems full, so a small frame moves one cache line between the cores.
//
// Between two cores, a line is cheapest to overwrite once it has left the reader's own cache, so the writer goes round
// the whole area. Where ranks share cores, it is the sum of their memory that counts. There a writer *rewinds*: when it
// finds the ring buffer empty, it goes back to the start.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "base/copy.hpp"
#include "transport/shm/copier.hpp"
#include "transport/shm/memory_file.hpp"
#include "transport/transport.hpp"

namespace tutti::detail {

class RingBuffer {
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

    RingBuffer(std::byte* memory, std::size_t capacity) noexcept
        : head_(reinterpret_cast<Head*>(memory)),
          area_(memory + sizeof(Head)),
          capacity_(static_cast<std::uint32_t>(capacity)) {}

protected:
    /// One cache line. Cells, and payloads, lie two lines apart, since some CPUs fetch lines in pairs.
    struct alignas(128) Cell {
        std::atomic<std::uint32_t> stamp;  ///< The frame's number, from 1.
        std::uint32_t size : 31;
        bool rewinds : 1;  ///< The payload is at the start of the area.
        FrameHeader header;
        std::array<std::byte, 24> payload;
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
    Slot slot(std::size_t size, bool rewinds) const noexcept {
        Cell& cell = next_cell();
        if (size <= cell.payload.size()) return {cell, cell.payload.data(), {position_.frames + 1, position_.bytes}};
        const auto taken = static_cast<std::uint32_t>(size + 127) & ~127U;
        const std::uint32_t before_end = capacity_ - offset();
        const std::uint32_t begin = position_.bytes + (taken <= before_end && !rewinds ? 0 : before_end);
        return {cell, area_ + (begin & (capacity_ - 1)), {position_.frames + 1, begin + taken}};
    }

    std::uint32_t offset() const noexcept { return position_.bytes & (capacity_ - 1); }
    Cell& next_cell() const noexcept { return head_->cells[position_.frames % cell_count]; }

    Head* head_;
    std::byte* area_;
    std::uint32_t capacity_;
    Position position_;
    Position progress_;  ///< What the writer knows of `Head::progress`; what it was when `pop` last returned true.
};

class RingBufferWriter : RingBuffer {
public:
    RingBufferWriter(std::byte* memory, std::size_t capacity, bool rewinds = false) noexcept
        : RingBuffer(memory, capacity), rewinds_(rewinds) {}

    bool try_write(const FrameHeader& header, std::span<const std::byte> payload) noexcept {
        if (payload.size() > sizeof(Cell::payload)) return try_write_long(header, payload);
        const Slot to = slot(payload.size(), false);
        if (!has_room(to.next)) return false;
        copy_few_bytes(to.payload, payload.data(), payload.size());
        publish(to, header, payload.size(), false);
        return true;
    }

    /// Whether there is no room for a payload of a few cache lines.
    bool is_full() noexcept { return !has_room(slot(128, false).next); }

    bool shares_cache_with_reader() const noexcept { return copier_.has_found_shared_cache(); }

    /// Whether the reader has made room since the last look.
    bool look_for_room() noexcept {
        const Position seen = head_->progress.load(std::memory_order_acquire);
        if (seen.frames == progress_.frames) return false;
        progress_ = seen;
        return true;
    }

private:
    [[gnu::noinline]] bool try_write_long(const FrameHeader& header, std::span<const std::byte> payload) noexcept {
        if (!rewinds_ && !std::exchange(has_pages_, true)) allocate_pages({area_, capacity_});
        const bool rewinds = may_rewind();
        const Slot to = slot(payload.size(), rewinds);
        if (!rewinds && !has_room(to.next)) return false;
        if (rewinds) progress_.bytes += capacity_ - offset();  // what is skipped is as good as read
        copier_.copy(to.payload, payload);
        publish(to, header, payload.size(), rewinds);
        if (payload.size() <= most_prefetched) {  // the next is likely to be as long
            for (std::size_t line = 0; line < payload.size(); line += 64)
                prefetch_for_writing(area_ + ((offset() + line) & (capacity_ - 1)));
        }
        return true;
    }

    void publish(const Slot& slot, const FrameHeader& header, std::size_t size, bool rewinds) noexcept {
        slot.cell.size = static_cast<std::uint32_t>(size);
        slot.cell.rewinds = rewinds;
        for (std::size_t word = 0; word < header.size(); ++word) slot.cell.header[word] = header[word];
        slot.cell.stamp.store(slot.next.frames, std::memory_order_release);
        position_ = slot.next;
        prefetch_for_writing(&next_cell());  // before the reader has got as far as polling it
    }

    bool has_room(Position end) noexcept {
        const auto fits = [&] {
            return end.frames - progress_.frames <= cell_count && end.bytes - progress_.bytes <= capacity_;
        };
        return fits() || (look_for_room() && fits());
    }

    /// Whether the payload area is empty and a cell is free. A look takes a cache line from the reader, so there is one
    /// only for each `rewind_bytes`.
    bool may_rewind() noexcept {
        if (!rewinds_ || offset() < rewind_bytes || position_.bytes - looked_at_ < rewind_bytes) return false;
        looked_at_ = position_.bytes;
        look_for_room();
        return progress_.bytes == position_.bytes && position_.frames - progress_.frames < cell_count;
    }

    static constexpr std::size_t most_prefetched = 1024;  // about as many lines as a core can ask for at once
    static constexpr std::uint32_t rewind_bytes = 32 << 10;

    bool rewinds_;
    bool has_pages_ = false;  // all at once, or each payload of the first lap would wait for a page fault
    std::uint32_t looked_at_ = 0;
    Copier copier_;
};

class RingBufferReader : RingBuffer {
public:
    RingBufferReader(std::byte* memory, std::size_t capacity, bool writer_rewinds = false) noexcept
        : RingBuffer(memory, capacity), writer_rewinds_(writer_rewinds) {}

    void prefetch() const noexcept { __builtin_prefetch(&next_cell()); }

    bool has_frame() const noexcept {
        return next_cell().stamp.load(std::memory_order_acquire) == position_.frames + 1;
    }

    /// The next frame, which must exist. It is valid until `pop`.
    FrameView front() noexcept {
        const std::size_t size = next_cell().size;
        const Slot from = slot(size, next_cell().rewinds);
        after_front_ = from.next;
        return {&from.cell.header, {from.payload, size}};
    }

    /// Follows `front`. Returns true if it has given room back, which it does an eighth of the whole at a time. A
    /// writer is refused only when over half is taken, so only one that looks for an empty ring buffer needs the
    /// remainder.
    bool pop() noexcept {
        position_ = after_front_;
        const bool is_little =
            position_.frames - progress_.frames < cell_count / 8 && position_.bytes - progress_.bytes < capacity_ / 8;
        if (!is_little || writer_rewinds_) head_->progress.store(position_, std::memory_order_release);
        if (is_little) return false;
        progress_ = position_;
        return true;
    }

private:
    bool writer_rewinds_;
    Position after_front_;
};

}  // namespace tutti::detail
