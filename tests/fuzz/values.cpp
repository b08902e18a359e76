// What `broadcast_value` and `allgather_value` receive. The first byte chooses the type.
#include <tutti/value.hpp>

#include <list>
#include <map>
#include <set>

#include "fuzz/target.hpp"

namespace tutti::fuzz {

namespace {

struct Record {
    std::string name;
    std::optional<std::vector<double>> losses;
    std::array<std::string, 2> pair;
    bool is_done = false;
};

void tutti_serialize(auto& archive, Record& value) { archive(value.name, value.losses, value.pair, value.is_done); }

/// Takes no bytes, so only the padding bounds a list of them.
struct Nothing {};
void tutti_serialize(auto& /*archive*/, Nothing& /*value*/) {}

const auto& samples() {
    static const std::tuple all{
        std::string("text"),
        std::vector<Record>{{"a", {{0.5, 2}}, {"b", ""}, true}, {}},
        std::map<std::string, std::set<std::int16_t>>{{"a", {1, 2}}, {"b", {}}},
        std::tuple<std::vector<bool>, std::list<Nothing>, std::optional<std::uint8_t>>{{true, false}, {{}, {}}, 3},
        std::vector<std::vector<std::array<std::uint32_t, 3>>>{{{1, 2, 3}}, {}},
    };
    return all;
}

std::string encoded(const auto& value) {
    detail::ValueEncoder encoder;
    encoder(value);
    return {reinterpret_cast<const char*>(encoder.bytes.data()), encoder.bytes.size()};
}

template <class T>
bool accepts_as(const T& /*sample*/, std::string_view input) {
    const auto decode = [](std::string_view bytes) {
        return detail::ValueDecoder::decode<T>(std::as_bytes(std::span(bytes)), 0);
    };
    const auto value = parsed({Errc::invalid_argument}, [&] { return decode(input); });
    if (!value) return false;
    const std::string again = encoded(*value);
    require(again.size() <= input.size() && encoded(decode(again)) == again);
    return true;
}

bool accepts_value(std::string_view input) {
    unsigned kind = take_byte(input);
    return std::apply([&](const auto&... sample) { return ((kind-- == 0 && accepts_as(sample, input)) || ...); },
                      samples());
}

Inputs value_seeds() {
    Inputs seeds;
    std::apply(
        [&](const auto&... sample) { (seeds.push_back(static_cast<char>(seeds.size()) + encoded(sample)), ...); },
        samples());
    return seeds;
}

}  // namespace

const Target values{"values", accepts_value, value_seeds};

}  // namespace tutti::fuzz
