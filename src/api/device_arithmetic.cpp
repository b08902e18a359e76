#include <tutti/detail/device.hpp>
#include <tutti/detail/device_arithmetic.hpp>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "device/arithmetic.hpp"

namespace tutti::detail::device_arithmetic {

namespace {

/// Bounds a gauge's memory for lanes to 2 MiB.
constexpr std::size_t pieces_at_once = 1024;
constexpr std::size_t bytes_of_lanes = lane_count * sizeof(double);

/// The device of `buffer`, which must be `known` if that is not null.
gpu::Device& common_device(const View& buffer, gpu::Device* known) {
    gpu::Device& device = gpu::platform_at(buffer.platform).device_of(buffer, known);
    if (known == nullptr || known == &device) return device;
    throw Error(Errc::invalid_argument, fmt::format("has gradients on {} and on {}", known->name(), device.name()));
}

void follow_stream(gpu::Device& device, gpu::Stream* later, gpu::Stream* earlier) {
    if (later == earlier) return;
    const gpu::Owned<gpu::Event> event = device.make_event();
    device.record(event.get(), earlier);
    device.wait(later, event.get());
}

[[noreturn]] void throw_for_trainer(const Error& error) {
    throw Error(error.code(), fmt::format("the trainer {}", error.what()));
}

void store_scaled(Buffer to, ConstBuffer from, double factor, gpu::Store store) try {
    if (to.count() == 0) return;
    const View target = view_of(to);
    const View source = view_of(from);
    gpu::Device& device = common_device(source, &common_device(target, nullptr));
    gpu::Stream* const stream = gpu::stream_of(target);
    follow_stream(device, stream, gpu::stream_of(source));
    gpu::convert(device, gpu::address_of(target), to.type(), gpu::address_of(source), from.type(), to.count(), factor,
                 store, stream);
    follow_stream(device, gpu::stream_of(source), stream);
    // The later work may come from another thread.
    if (is_on_per_thread_stream(target) || is_on_per_thread_stream(source)) device.await_idle(stream);
} catch (const Error& error) {
    throw_for_trainer(error);
}

}  // namespace

void convert(Buffer to, ConstBuffer from, double factor) { store_scaled(to, from, factor, gpu::Store::replace); }

void add(Buffer to, ConstBuffer from) { store_scaled(to, from, 1, gpu::Store::add); }

void await_streams(std::span<const ConstBuffer> buffers) try {
    std::vector<gpu::Stream*> idle;
    for (const ConstBuffer& buffer : buffers) {
        const View view = view_of(buffer);
        if (view.count == 0 || std::ranges::find(idle, gpu::stream_of(view)) != idle.end()) continue;
        common_device(view, nullptr).await_idle(idle.emplace_back(gpu::stream_of(view)));
    }
} catch (const Error& error) {
    throw_for_trainer(error);
}

struct Gauge::State {
    /// Chooses the first buffer's stream, and makes it follow the others. Returns false if all buffers are empty.
    bool begin(std::span<const ConstBuffer> buffers) {
        bool has_elements = false;
        for (const ConstBuffer& buffer : buffers) {
            if (buffer.count() == 0) continue;
            const View view = view_of(buffer);
            device = &common_device(view, device);
            if (!std::exchange(has_elements, true)) stream = gpu::stream_of(view);
            follow_stream(*device, stream, gpu::stream_of(view));
        }
        return has_elements;
    }

    void reserve_results(std::size_t count) {
        if (count <= result_room) return;
        result_room = 0;
        results = device->allocate(count * sizeof(double));
        results_on_host = device->allocate_pinned(count * sizeof(double));
        result_room = count;
    }

    void reserve_lanes(std::size_t pieces) {
        if (pieces <= lane_room) return;
        lanes = device->allocate(pieces * bytes_of_lanes);
        lane_room = pieces;
    }

    const std::byte* fetch_results(std::size_t count) const {
        device->copy(results_on_host.get(), results.get(), count * sizeof(double), stream);
        device->await_idle(stream);
        return results_on_host.get();
    }

    gpu::Device* device = nullptr;
    gpu::Stream* stream = nullptr;
    gpu::Owned<std::byte> results;  // of 64 bits each
    gpu::Owned<std::byte> results_on_host;
    std::size_t result_room = 0;
    gpu::Owned<std::byte> lanes;
    std::size_t lane_room = 0;  // in pieces
};

Gauge::Gauge() : state_(std::make_unique<State>()) {}
Gauge::~Gauge() = default;

bool Gauge::are_finite(std::span<const ConstBuffer> buffers) try {
    State& state = *state_;
    if (!state.begin(buffers)) return true;
    state.reserve_results(1);
    std::uint64_t flag = 0;
    state.device->clear(state.results.get(), sizeof flag, state.stream);
    for (const ConstBuffer& buffer : buffers) {
        gpu::flag_non_finite(*state.device, state.results.get(), gpu::address_of(view_of(buffer)), buffer.type(),
                             buffer.count(), state.stream);
    }
    std::memcpy(&flag, state.fetch_results(1), sizeof flag);
    return flag == 0;
} catch (const Error& error) {
    throw_for_trainer(error);
}

std::span<const double> Gauge::square_pieces(std::span<const ConstBuffer> buffers) try {
    State& state = *state_;
    if (!state.begin(buffers)) return {};
    std::size_t total = 0;
    for (const ConstBuffer& buffer : buffers) total += pieces_in(buffer.count());
    state.reserve_results(total);
    state.reserve_lanes(std::min(total, pieces_at_once));

    std::size_t added = 0;    // pieces whose lanes have been added
    std::size_t squared = 0;  // further pieces, whose lanes are in memory
    for (const ConstBuffer& buffer : buffers) {
        for (std::size_t done = 0; done < buffer.count();) {
            const std::size_t count = std::min(buffer.count() - done, (state.lane_room - squared) * piece_length);
            gpu::square_lanes(*state.device, state.lanes.get() + squared * bytes_of_lanes,
                              gpu::address_of(view_of(buffer)) + done * buffer.element_size(), buffer.type(), count,
                              state.stream);
            done += count;
            squared += pieces_in(count);
            if (squared < state.lane_room && added + squared < total) continue;
            gpu::add_lanes(*state.device, state.results.get() + added * sizeof(double), state.lanes.get(), squared,
                           state.stream);
            added += std::exchange(squared, 0);
        }
    }
    return {reinterpret_cast<const double*>(state.fetch_results(total)), total};
} catch (const Error& error) {
    throw_for_trainer(error);
}

}  // namespace tutti::detail::device_arithmetic
