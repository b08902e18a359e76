#include "collectives/operations/coroutine.hpp"

#include <array>

namespace tutti::detail {

namespace {

constexpr std::size_t frame_unit = 128;
constexpr int frames_kept = 16;  // of each size

struct SpareFrames {
    std::array<void*, frames_kept> frames{};
    int count = 0;
};

constinit std::array<SpareFrames, 16> spare_frames{};

}  // namespace

void* take_frame(std::size_t size) {
    const std::size_t index = size / frame_unit;
    if (index >= spare_frames.size() || spare_frames[index].count == 0) return ::operator new((index + 1) * frame_unit);
    return spare_frames[index].frames[--spare_frames[index].count];
}

void give_back_frame(void* frame, std::size_t size) noexcept {
    const std::size_t index = size / frame_unit;
    if (index >= spare_frames.size() || spare_frames[index].count == frames_kept) return ::operator delete(frame);
    spare_frames[index].frames[spare_frames[index].count++] = frame;
}

}  // namespace tutti::detail
