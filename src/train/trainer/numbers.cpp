#include "train/trainer/numbers.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>
#include <numeric>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tutti::train::detail {

namespace {

namespace arithmetic = tutti::detail::device_arithmetic;

template <class Visit>
void visit_type(ElementType type, Visit visit) {
    switch (type) {
    case ElementType::float16: return visit(float16());
    case ElementType::bfloat16: return visit(bfloat16());
    case ElementType::float32: return visit(0.0F);
    default: return visit(0.0);
    }
}

template <class To, class From>
[[gnu::always_inline]] inline void convert_plainly(To* to, const From* from, std::size_t count,
                                                   double factor) noexcept {
    using Wide = std::conditional_t<sizeof(To) == 8 || sizeof(From) == 8, double, float>;
    using Narrow = std::conditional_t<sizeof(To) == 8, double, float>;
    const auto scale = static_cast<Wide>(factor);
    for (std::size_t index = 0; index < count; ++index)
        to[index] = static_cast<To>(static_cast<Narrow>(static_cast<Wide>(from[index]) * scale));
}

#if defined(__x86_64__)

/// Compression converts every gradient twice, and compilers do not find the instructions for `float16`.
template <class To, class From>
[[gnu::target("avx2,f16c")]] void convert_widely(To* to, const From* from, std::size_t count, double factor) noexcept {
    std::size_t done = 0;
    [[maybe_unused]] const __m256 scale = _mm256_set1_ps(static_cast<float>(factor));
    if constexpr (std::same_as<To, float16> && std::same_as<From, float>) {
        for (; done + 8 <= count; done += 8) {
            _mm_storeu_si128(reinterpret_cast<__m128i*>(to + done),
                             _mm256_cvtps_ph(_mm256_loadu_ps(from + done) * scale, _MM_FROUND_TO_NEAREST_INT));
        }
    } else if constexpr (std::same_as<To, float> && std::same_as<From, float16>) {
        for (; done + 8 <= count; done += 8) {
            _mm256_storeu_ps(to + done,
                             _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done))) * scale);
        }
    }
    convert_plainly(to + done, from + done, count - done, factor);
}

#endif

void convert_on_host(Buffer to, ConstBuffer from, double factor) noexcept {
    if (to.type() == from.type() && factor == 1) {
        if (to.count() > 0) std::memmove(to.data(), from.data(), to.count() * to.element_size());
        return;
    }
    visit_type(to.type(), [&]<class To>(To) {
        visit_type(from.type(), [&]<class From>(From) {
            auto* const target = static_cast<To*>(to.data());
            const auto* const source = static_cast<const From*>(from.data());
#if defined(__x86_64__)
            if (__builtin_cpu_supports("avx2")) return convert_widely(target, source, to.count(), factor);
#endif
            convert_plainly(target, source, to.count(), factor);
        });
    });
}

/// `from` is widened a part at a time, which is faster than element by element.
template <class To, class Wide>
void add_on_host(To* to, ConstBuffer from) noexcept {
    std::array<Wide, 1024> wide{};
    for (std::size_t done = 0; done < from.count(); done += wide.size()) {
        const std::size_t count = std::min(wide.size(), from.count() - done);
        convert_on_host(std::span(wide).first(count), from.slice(done, count), 1);
        for (std::size_t index = 0; index < count; ++index)
            to[done + index] = static_cast<To>(static_cast<Wide>(to[done + index]) + wide[index]);
    }
}

/// Of one piece, in the order that the kernels have too.
template <class T>
double add_squares(const T* values, std::size_t count) noexcept {
    std::array<double, arithmetic::lane_count> sums{};
    const auto add = [&](std::size_t first, std::size_t length) {
        for (std::size_t lane = 0; lane < length; ++lane) {
            const auto value = static_cast<double>(values[first + lane]);
            sums[lane] += value * value;
        }
    };
    std::size_t done = 0;
    for (; done + sums.size() <= count; done += sums.size()) add(done, sums.size());
    add(done, count - done);
    return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// Infinity has every bit of the exponent set and no other. Compilers turn this loop, unlike `isfinite`, into vectors.
template <class T>
bool are_finite_on_host(const T* values, std::size_t count) noexcept {
    using Bits = std::conditional_t<sizeof(T) == 2, std::uint16_t,
                                    std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
    const auto exponent = std::bit_cast<Bits>(T(INFINITY));
    Bits found = 0;
    for (std::size_t index = 0; index < count; ++index) {
        Bits bits = 0;
        std::memcpy(&bits, values + index, sizeof bits);
        found |= static_cast<Bits>((bits & exponent) == exponent);
    }
    return found == 0;
}

}  // namespace

void convert(Buffer to, ConstBuffer from, double factor) {
    if (to.on_device()) return arithmetic::convert(to, from, factor);
    convert_on_host(to, from, factor);
}

void convert_anywhere(Buffer to, ConstBuffer from, double factor) {
    if (to.on_device() == from.on_device()) return convert(to, from, factor);
    if (to.type() == from.type() && factor == 1) return tutti::detail::device_memory::copy(from, to);
    const ConstBuffer on_device = to.on_device() ? ConstBuffer(to) : from;
    std::vector<std::byte> bytes(on_device.count() * on_device.element_size());
    const Buffer on_host(bytes.data(), on_device.count(), on_device.type());
    if (to.on_device()) {
        convert_on_host(on_host, from, factor);
        tutti::detail::device_memory::copy(on_host, to);
    } else {
        tutti::detail::device_memory::copy(from, on_host);
        convert_on_host(to, on_host, factor);
    }
}

void add(Buffer to, ConstBuffer from) {
    if (to.on_device()) return arithmetic::add(to, from);
    visit_type(to.type(), [&]<class To>(To) {
        add_on_host<To, std::conditional_t<sizeof(To) == 8, double, float>>(static_cast<To*>(to.data()), from);
    });
}

std::span<const ConstBuffer> Examiner::those_on_device(std::span<const ConstBuffer> buffers) {
    on_device_.clear();
    std::ranges::copy_if(buffers, std::back_inserter(on_device_), &ConstBuffer::on_device);
    return on_device_;
}

bool Examiner::are_finite(std::span<const ConstBuffer> buffers) {
    bool finite = gauge_.are_finite(those_on_device(buffers));
    for (const ConstBuffer& buffer : buffers) {
        if (!finite || buffer.on_device()) continue;
        visit_type(buffer.type(), [&]<class T>(T) {
            finite = are_finite_on_host(static_cast<const T*>(buffer.data()), buffer.count());
        });
    }
    return finite;
}

std::span<const double> Examiner::square_pieces(std::span<const ConstBuffer> buffers) {
    auto from_device = gauge_.square_pieces(those_on_device(buffers)).begin();
    squares_.clear();
    for (const ConstBuffer& buffer : buffers) {
        for (std::size_t done = 0; done < buffer.count(); done += arithmetic::piece_length) {
            if (buffer.on_device()) {
                squares_.push_back(*from_device++);
                continue;
            }
            const std::size_t count = std::min(arithmetic::piece_length, buffer.count() - done);
            visit_type(buffer.type(), [&]<class T>(T) {
                squares_.push_back(add_squares(static_cast<const T*>(buffer.data()) + done, count));
            });
        }
    }
    return squares_;
}

}  // namespace tutti::train::detail
