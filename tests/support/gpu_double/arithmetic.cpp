#include "arithmetic.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "state.hpp"

namespace tutti::gpu_double {
namespace {

template <class Visitor>
auto with_type(ncclDataType_t type, Visitor visitor) {
    switch (type) {
    case ncclInt8: return visitor(std::int8_t{});
    case ncclUint8: return visitor(std::uint8_t{});
    case ncclInt32: return visitor(std::int32_t{});
    case ncclUint32: return visitor(std::uint32_t{});
    case ncclInt64: return visitor(std::int64_t{});
    case ncclUint64: return visitor(std::uint64_t{});
    case ncclFloat16: return visitor(__half{});
    case ncclBfloat16: return visitor(__nv_bfloat16{});
    case ncclFloat32: return visitor(float{});
    case ncclFloat64: return visitor(double{});
    default: fault("data type " + std::to_string(type) + " is invalid, or not modelled");
    }
}

/// Holds a sum or product of two elements. For the half types, `float` is wide enough to make rounding twice harmless.
template <class Element>
using Wide = std::conditional_t<std::is_integral_v<Element>, std::uint64_t,
                                std::conditional_t<std::is_same_v<Element, double>, double, float>>;

template <class Element>
Element add(Element left, Element right) {
    return static_cast<Element>(static_cast<Wide<Element>>(left) + static_cast<Wide<Element>>(right));
}

template <class Element>
Element multiply(Element left, Element right) {
    return static_cast<Element>(static_cast<Wide<Element>>(left) * static_cast<Wide<Element>>(right));
}

template <bool greatest, class Element>
Element extreme(Element left, Element right) {
    if constexpr (std::is_integral_v<Element>) {
        return greatest ? std::max(left, right) : std::min(left, right);
    } else {
        const auto first = static_cast<Wide<Element>>(left);
        const auto second = static_cast<Wide<Element>>(right);
        return static_cast<Element>(greatest ? std::fmax(first, second) : std::fmin(first, second));
    }
}

template <class Element>
std::span<Element> elements_of(const Contribution& contribution) {
    return {reinterpret_cast<Element*>(contribution.elements.data()), contribution.elements.size() / sizeof(Element)};
}

template <auto step, class Element>
void fold(std::span<Element> total, std::span<Element> next) {
    for (std::size_t index = 0; index < total.size(); ++index) total[index] = step(total[index], next[index]);
}

/// Leaves the result in the first contribution.
template <class Element>
void reduce_elements(ncclRedOp_t op, const std::vector<Contribution>& contributions) {
    const auto ranks = static_cast<std::int64_t>(contributions.size());
    const auto total = elements_of<Element>(contributions.front());
    for (const Contribution& contribution : contributions) {
        const auto next = elements_of<Element>(contribution);
        if (op == scaled_sum || (op == ncclAvg && !std::is_integral_v<Element>)) {
            auto factor = static_cast<Element>(static_cast<Wide<Element>>(1.0 / static_cast<double>(ranks)));
            if (op == scaled_sum) std::memcpy(static_cast<void*>(&factor), &contribution.scalar, sizeof factor);
            for (Element& element : next) element = multiply(element, factor);
        }
        if (&contribution == &contributions.front()) continue;
        switch (op) {
        case ncclProd: fold<multiply<Element>>(total, next); break;
        case ncclMax: fold<extreme<true, Element>>(total, next); break;
        case ncclMin: fold<extreme<false, Element>>(total, next); break;
        default: fold<add<Element>>(total, next);
        }
    }
    if constexpr (std::is_integral_v<Element>) {
        if (op != ncclAvg) return;
        for (Element& element : total) element = static_cast<Element>(element / ranks);
    }
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
    return with_type(type, [](auto element) { return sizeof element; });
}

void reduce(ncclDataType_t type, ncclRedOp_t op, const std::vector<Contribution>& contributions,
            std::span<std::byte> result) {
    with_type(type, [&](auto element) { reduce_elements<decltype(element)>(op, contributions); });
    std::ranges::copy(contributions.front().elements, result.begin());
}

}  // namespace tutti::gpu_double
