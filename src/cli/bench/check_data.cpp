#include "cli/bench/check_data.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace tutti::detail {

namespace {

/// Values repeat after this many elements, so that large buffers are filled and compared at the speed of memory. It is
/// a prime, so that a chunk in the wrong place does not happen to fit.
constexpr std::size_t period = 8191;

constexpr int largest = 127;

/// From 0 to `bound - 1`, scattered by the finaliser of SplitMix64.
int draw(std::uint64_t seed, std::size_t index, int salt, int bound) {
    std::uint64_t bits = (seed << 40) + (static_cast<std::uint64_t>(salt) << 16) + index + 0x9e37'79b9'7f4a'7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11ebU;
    return static_cast<int>((bits ^ bits >> 31) % bound);
}

/// At each index, `contributors` ranks hold values from `low` to `high` and the others hold `identity`. So results
/// neither overflow, nor round, nor settle on one value as ranks are added. The contributors rotate with the index.
struct Recipe {
    int contributors;
    int low;
    int high;
    int identity;
    int (*combine)(int, int);
};

Recipe recipe_for(const CheckData& data) {
    const auto add = [](int left, int right) { return left + right; };
    const int terms = std::min(data.ranks, largest / 2);
    // Adasum adds vectors that are orthogonal, as they are when each element has one contributor.
    Recipe recipe{1, 1, largest, 0, add};
    switch (data.op) {
    case Op::sum: recipe = {terms, 1, largest / terms, 0, add}; break;
    case Op::product: recipe = {3, 2, 5, 1, [](int left, int right) { return left * right; }}; break;
    case Op::min: recipe = {8, 0, largest, largest, [](int left, int right) { return std::min(left, right); }}; break;
    case Op::max: recipe = {8, 0, largest, 0, [](int left, int right) { return std::max(left, right); }}; break;
    case Op::bit_and: recipe = {2, 0, largest, largest, [](int left, int right) { return left & right; }}; break;
    case Op::bit_or: recipe = {2, 0, largest, 0, [](int left, int right) { return left | right; }}; break;
    case Op::bit_xor: recipe = {largest, 0, largest, 0, [](int left, int right) { return left ^ right; }}; break;
    case Op::average:
    case Op::adasum: break;
    }
    if (data.type == ElementType::boolean) recipe = {2, 0, 1, std::min(recipe.identity, 1), recipe.combine};
    recipe.contributors = std::min(recipe.contributors, data.ranks);
    return recipe;
}

int contribution(const CheckData& data, const Recipe& recipe, std::size_t index, int turn) {
    if (turn >= recipe.contributors) return recipe.identity;
    return recipe.low + draw(data.seed, index, turn, recipe.high - recipe.low + 1);
}

int mean(const CheckData& data, std::size_t index) { return 32 + draw(data.seed, index, 0, 64); }

/// Pairs of ranks lie equally far above and below the mean, so that the division leaves no remainder.
int around_mean(const CheckData& data, std::size_t index, int turn) {
    if ((turn ^ 1) >= data.ranks) return mean(data, index);
    const int distance = 1 + draw(data.seed, index, 1 + turn / 2, 32);
    return mean(data, index) + (turn % 2 == 0 ? distance : -distance);
}

template <class T>
void store_as(std::byte* element, T value) {
    std::memcpy(element, &value, sizeof value);
}

void store(std::byte* element, ElementType type, int value) {
    const auto real = static_cast<float>(value);
    switch (type) {
    case ElementType::boolean: return store_as(element, value != 0);
    case ElementType::float16: return store_as(element, float16(real));
    case ElementType::bfloat16: return store_as(element, bfloat16(real));
    case ElementType::float32: return store_as(element, real);
    case ElementType::float64: return store_as(element, static_cast<double>(value));
    default:
        element[std::endian::native == std::endian::little ? 0 : size_of(type) - 1] = static_cast<std::byte>(value);
    }
}

template <class T>
T load_as(const std::byte* element) {
    std::array<std::byte, sizeof(T)> bytes{};
    std::memcpy(bytes.data(), element, bytes.size());
    return std::bit_cast<T>(bytes);
}

double load_floating(const std::byte* element, ElementType type) {
    switch (type) {
    case ElementType::float16: return static_cast<float>(load_as<float16>(element));
    case ElementType::bfloat16: return static_cast<float>(load_as<bfloat16>(element));
    case ElementType::float32: return load_as<float>(element);
    default: return load_as<double>(element);
    }
}

bool is_right(const std::byte* actual, const std::byte* expected, ElementType type, double tolerance) {
    if (tolerance == 0) return std::memcmp(actual, expected, size_of(type)) == 0;
    const double exact = load_floating(expected, type);
    return std::abs(load_floating(actual, type) - exact) <= tolerance * exact;
}

/// The bytes that `buffer` should start with, up to one period.
std::vector<std::byte> first_period(ConstBuffer buffer, const Values& values) {
    const std::size_t count = std::min(buffer.count(), period);
    std::vector<std::byte> bytes(count * buffer.element_size());
    for (std::size_t index = 0; index < count; ++index) {
        store(&bytes[index * buffer.element_size()], buffer.type(), values(index));
    }
    return bytes;
}

void repeat(Buffer buffer, const std::vector<std::byte>& bytes) {
    const std::size_t size = buffer.count() * buffer.element_size();
    for (std::size_t start = 0; start < size; start += bytes.size()) {
        std::memcpy(static_cast<std::byte*>(buffer.data()) + start, bytes.data(), std::min(bytes.size(), size - start));
    }
}

}  // namespace

Values CheckData::input(int rank) const {
    return [data = *this, recipe = recipe_for(*this), rank](std::size_t index) {
        const auto turn = static_cast<int>((rank + index + data.seed) % data.ranks);
        return data.op == Op::average ? around_mean(data, index, turn) : contribution(data, recipe, index, turn);
    };
}

Values CheckData::reduced() const {
    return [data = *this, recipe = recipe_for(*this)](std::size_t index) {
        if (data.op == Op::average) return mean(data, index);
        int result = recipe.identity;
        for (int turn = 0; turn < recipe.contributors; ++turn) {
            result = recipe.combine(result, contribution(data, recipe, index, turn));
        }
        return result;
    };
}

Values CheckData::message_from(int rank) const {
    const int bound = type == ElementType::boolean ? 2 : largest + 1;
    return [data = *this, rank, bound](std::size_t index) { return draw(data.seed, index, rank, bound); };
}

double CheckData::tolerance_on_gpu() const {
    if (op != Op::average) return 0;
    const int roundings = ranks + 1;
    switch (type) {
    case ElementType::float16: return roundings * 0x1p-11;
    case ElementType::bfloat16: return roundings * 0x1p-8;
    case ElementType::float32: return roundings * 0x1p-24;
    case ElementType::float64: return roundings * 0x1p-53;
    default: return 0;
    }
}

void fill(Buffer buffer, const Values& values) { repeat(buffer, first_period(buffer, values)); }

void poison(Buffer buffer, const Values& values) {
    fill(buffer, [&](std::size_t index) { return values(index) == 0 ? 1 : 0; });
}

std::size_t count_wrong(ConstBuffer buffer, const Values& values, double tolerance) {
    const std::vector<std::byte> expected = first_period(buffer, values);
    const std::size_t step = buffer.element_size();
    const std::size_t size = buffer.count() * step;
    std::size_t wrong = 0;
    for (std::size_t start = 0; start < size; start += expected.size()) {
        const std::byte* actual = static_cast<const std::byte*>(buffer.data()) + start;
        const std::size_t length = std::min(expected.size(), size - start);
        if (std::memcmp(actual, expected.data(), length) == 0) continue;
        for (std::size_t at = 0; at < length; at += step)
            wrong += !is_right(actual + at, &expected[at], buffer.type(), tolerance);
    }
    return wrong;
}

}  // namespace tutti::detail
