#include "device/arithmetic.hpp"

#include <tutti/detail/device_arithmetic.hpp>

#include <array>
#include <bit>

#include "device/kernels.h"

namespace tutti::detail::gpu {

namespace {

static_assert(code::piece_length == device_arithmetic::piece_length &&
              code::lane_count == device_arithmetic::lane_count);

Device::Argument kernel_argument(const std::byte* address) noexcept { return {.address = address, .is_address = true}; }
Device::Argument kernel_argument(std::uint64_t number) noexcept { return {.number = number}; }

Device::Argument kernel_argument(ElementType type) noexcept {
    switch (type) {
    case ElementType::float16: return {.number = code::type_float16};
    case ElementType::bfloat16: return {.number = code::type_bfloat16};
    case ElementType::float32: return {.number = code::type_float32};
    default: return {.number = code::type_float64};
    }
}

void queue_kernel(Device& device, Stream* stream, const char* name, std::size_t threads, auto... arguments) {
    if (threads > 0) device.run_kernel(name, threads, std::array{kernel_argument(arguments)...}, stream);
}

}  // namespace

void convert(Device& device, std::byte* to, ElementType to_type, const std::byte* from, ElementType from_type,
             std::size_t count, double factor, Store store, Stream* stream) {
    const bool is_wide = to_type == ElementType::float64 || from_type == ElementType::float64;
    const std::uint64_t bits =
        is_wide ? std::bit_cast<std::uint64_t>(factor) : std::bit_cast<std::uint32_t>(static_cast<float>(factor));
    queue_kernel(device, stream, is_wide ? "scale_doubles" : "scale_floats", count, to, from, to_type, from_type, count,
                 bits, std::uint64_t{store == Store::add});
}

void flag_non_finite(Device& device, std::byte* flag, const std::byte* values, ElementType type, std::size_t count,
                     Stream* stream) {
    queue_kernel(device, stream, "flag_non_finite", count, flag, values, type, count);
}

void square_lanes(Device& device, std::byte* lanes, const std::byte* values, ElementType type, std::size_t count,
                  Stream* stream) {
    const std::size_t threads = device_arithmetic::pieces_in(count) * device_arithmetic::lane_count;
    queue_kernel(device, stream, "square_lanes", threads, lanes, values, type, count);
}

void add_lanes(Device& device, std::byte* sums, const std::byte* lanes, std::size_t pieces, Stream* stream) {
    queue_kernel(device, stream, "add_lanes", pieces, sums, lanes, pieces);
}

}  // namespace tutti::detail::gpu
