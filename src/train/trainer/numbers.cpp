#include "train/trainer/numbers.hpp"

#include <tutti/cuda.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace tutti::train::detail {

namespace {

constexpr std::size_t piece_length = 1 << 18;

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

/// Room on the host for a piece of a device buffer.
class HostStaging {
public:
    Buffer room_for(ConstBuffer piece) {
        memory_.resize(std::max(memory_.size(), piece.count()));
        return {memory_.data(), piece.count(), piece.type()};
    }

    ConstBuffer readable(ConstBuffer piece) {
        if (!piece.on_device()) return piece;
        const Buffer room = room_for(piece);
        cuda::copy(piece, room);
        return room;
    }

private:
    std::vector<double> memory_;
};

template <class T>
double add_squares(const T* values, std::size_t count) noexcept {
    std::array<double, 8> sums{};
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
bool are_finite(const T* values, std::size_t count) noexcept {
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

/// Calls `visit(values, count)` for each piece, on the host.
template <class Visit>
void visit_pieces(ConstBuffer buffer, Visit visit) {
    HostStaging staging;
    for (std::size_t done = 0; done < buffer.count(); done += piece_length) {
        const ConstBuffer piece = staging.readable(buffer.slice(done, std::min(piece_length, buffer.count() - done)));
        visit_type(piece.type(), [&]<class T>(T) { visit(static_cast<const T*>(piece.data()), piece.count()); });
    }
}

}  // namespace

void convert(Buffer to, ConstBuffer from, double factor) {
    HostStaging inward;
    HostStaging outward;
    for (std::size_t done = 0; done < to.count(); done += piece_length) {
        const std::size_t count = std::min(piece_length, to.count() - done);
        const Buffer target = to.slice(done, count);
        const Buffer written = to.on_device() ? outward.room_for(target) : target;
        convert_on_host(written, inward.readable(from.slice(done, count)), factor);
        if (to.on_device()) cuda::copy(written, target);
    }
}

bool is_finite(ConstBuffer buffer) {
    bool finite = true;
    visit_pieces(buffer, [&](const auto* values, std::size_t count) { finite = finite && are_finite(values, count); });
    return finite;
}

double sum_of_squares(ConstBuffer buffer) {
    double sum = 0;
    visit_pieces(buffer, [&](const auto* values, std::size_t count) { sum += add_squares(values, count); });
    return sum;
}

}  // namespace tutti::train::detail
