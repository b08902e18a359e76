#include "job/properties/contents.hpp"

#include <tutti/mapped.hpp>

#include <algorithm>
#include <cstring>
#include <span>

namespace tutti::test {

namespace {

constexpr std::size_t guard_size = 256;
constexpr std::byte guard{0xa5};

}  // namespace

Contents::Contents(Bytes pattern, std::size_t size) : size_(size) {
    if (size > 0) stretches_.push_back({std::make_shared<const Bytes>(std::move(pattern)), 0, size});
}

Contents Contents::slice(std::size_t offset, std::size_t size) const {
    Contents part;
    for (const Stretch& stretch : stretches_) {
        const std::size_t skipped = std::min(offset, stretch.size);
        const std::size_t taken = std::min(size - part.size_, stretch.size - skipped);
        if (taken > 0) part.stretches_.push_back({stretch.pattern, stretch.phase + skipped, taken});
        part.size_ += taken;
        offset -= skipped;
    }
    return part;
}

Contents& Contents::operator+=(const Contents& more) {
    stretches_.insert(stretches_.end(), more.stretches_.begin(), more.stretches_.end());
    size_ += more.size_;
    return *this;
}

Contents Contents::inverted() const {
    Contents result = *this;
    for (Stretch& stretch : result.stretches_) {
        Bytes pattern = *stretch.pattern;
        for (std::byte& byte : pattern) byte = ~byte;
        stretch.pattern = std::make_shared<const Bytes>(std::move(pattern));
    }
    return result;
}

template <class Visitor>
void Contents::for_each_piece(Visitor visit) const {
    std::size_t offset = 0;
    for (const Stretch& stretch : stretches_) {
        const std::span<const std::byte> pattern = *stretch.pattern;
        std::size_t phase = stretch.phase % pattern.size();
        for (const std::size_t end = offset + stretch.size; offset < end; phase = 0) {
            const std::size_t size = std::min(pattern.size() - phase, end - offset);
            visit(offset, pattern.subspan(phase, size));
            offset += size;
        }
    }
}

void Contents::write(std::byte* to) const {
    for_each_piece([&](std::size_t offset, auto piece) { std::memcpy(to + offset, piece.data(), piece.size()); });
}

std::optional<std::size_t> Contents::first_difference(const std::byte* actual) const {
    std::optional<std::size_t> first;
    for_each_piece([&](std::size_t offset, auto piece) {
        if (first || std::memcmp(actual + offset, piece.data(), piece.size()) == 0) return;
        first = std::mismatch(piece.begin(), piece.end(), actual + offset).second - actual;
    });
    return first;
}

GuardedMemory::GuardedMemory(std::size_t size, std::size_t skew, bool is_mapped)
    : lead_(guard_size + skew), size_(size) {
    const auto allocate = [&, whole = lead_ + size + guard_size](auto allocator) {
        bytes_.reset(allocator.allocate(whole), [=](std::byte* bytes) mutable { allocator.deallocate(bytes, whole); });
    };
    is_mapped ? allocate(MappedAllocator<std::byte>()) : allocate(std::allocator<std::byte>());
    std::fill_n(bytes_.get(), lead_, guard);
    std::fill_n(data() + size_, guard_size, guard);
}

bool GuardedMemory::guards_hold() const {
    const auto is_guard = [](std::byte byte) { return byte == guard; };
    return std::all_of(bytes_.get(), data(), is_guard) &&
           std::all_of(data() + size_, data() + size_ + guard_size, is_guard);
}

}  // namespace tutti::test
