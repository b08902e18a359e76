#pragma once

#include <tutti/detail/call.hpp>

#include <cstddef>
#include <cstdint>
#include <source_location>
#include <string>

#include "bootstrap/messages.hpp"

namespace tutti::detail {

/// Folds `word` into `digest`. Different words give different results.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t word) noexcept {
    const std::uint64_t product = (digest ^ word) * 0x9e37'79b9'7f4a'7c15U;
    return product ^ product >> 29;
}

std::string_view name_of(Kind kind);

/// "train.cpp:88"
std::string place_text(const std::source_location& where);

/// All that members must agree on in one call, and where it was made.
struct Signature {
    /// Takes on the fields of `call`. The digest continues `before`, that of the set's previous call, so a member that
    /// could not notice a mismatch, such as a broadcast's root, notices it in a later operation.
    void assign(const Call& call, std::uint64_t before);

    CallRecord record(std::uint64_t sequence) const;

    Kind kind = Kind::barrier;
    ElementType type = ElementType::opaque;
    Op op = Op::sum;
    int root = 0;
    std::size_t element_size = 0;
    std::size_t count = 0;
    double prescale = 1;
    double postscale = 1;
    std::string name;

    std::source_location where;
    std::uint64_t digest = 0;
};

}  // namespace tutti::detail
