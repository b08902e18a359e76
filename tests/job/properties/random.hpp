// Seeded choices that are the same on every rank, and with every standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <iterator>
#include <ranges>
#include <string>

namespace tutti::test {

/// SplitMix64.
class Random {
public:
    explicit Random(std::uint64_t seed) : state_(seed) {}

    std::uint64_t bits() {
        std::uint64_t mixed = state_ += 0x9e37'79b9'7f4a'7c15U;
        mixed = (mixed ^ mixed >> 30) * 0xbf58'476d'1ce4'e5b9U;
        mixed = (mixed ^ mixed >> 27) * 0x94d0'49bb'1331'11ebU;
        return mixed ^ mixed >> 31;
    }

    template <class Integer>
    Integer below(Integer bound) {
        return static_cast<Integer>(bits() % static_cast<std::uint64_t>(bound));
    }

    bool one_in(int cases) { return below(cases) == 0; }

    template <class Range>
    auto pick(const Range& choices) {
        return std::data(choices)[below(std::size(choices))];
    }

    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::uint64_t state_;
};

/// `PROPERTY_ROUNDS` seeds from `PROPERTY_SEED` on. Both variables are 1 by default.
inline auto seeds() {
    const auto setting = [](const char* name) -> std::uint64_t {
        const char* text = std::getenv(name);
        return text != nullptr ? std::stoull(text) : 1;
    };
    const std::uint64_t first = setting("PROPERTY_SEED");
    return std::views::iota(first, first + setting("PROPERTY_ROUNDS"));
}

}  // namespace tutti::test
