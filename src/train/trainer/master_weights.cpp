#include "train/trainer/master_weights.hpp"

#include <tutti/detail/device.hpp>

#include <algorithm>
#include <array>

#include "train/trainer/numbers.hpp"

namespace tutti::train::detail {

namespace {

void adopt_on_host(const Buffer& masters, const Buffer& values) {
    std::array<std::uint16_t, 2048> rounded{};
    for (std::size_t done = 0; done < masters.count(); done += rounded.size()) {
        const std::size_t count = std::min(rounded.size(), masters.count() - done);
        convert({rounded.data(), count, values.type()}, masters.slice(done, count));
        const auto* const bits = static_cast<const std::uint16_t*>(values.data()) + done;
        if (std::equal(bits, bits + count, rounded.begin())) continue;
        for (std::size_t index = 0; index < count; ++index) {
            if (bits[index] != rounded[index]) convert(masters.slice(done + index, 1), values.slice(done + index, 1));
        }
    }
}

}  // namespace

void round_master_weights(const ParameterEntry& entry) {
    if (entry.has_master()) convert(entry.value.slice(entry.offset, entry.weights.count()), entry.weights);
}

void adopt_changed_weights(const ParameterEntry& entry) {
    if (!entry.has_master()) return;
    const std::size_t count = entry.weights.count();
    const Buffer values = entry.value.slice(entry.offset, count);
    if (!values.on_device()) return adopt_on_host(entry.weights, values);

    std::vector<float> masters(count);
    std::vector<std::uint16_t> bits(count);
    tutti::detail::device_memory::copy(entry.weights, masters);
    tutti::detail::device_memory::copy(values, bits);
    adopt_on_host(masters, {bits.data(), count, values.type()});
    tutti::detail::device_memory::copy(masters, entry.weights);
}

}  // namespace tutti::train::detail
