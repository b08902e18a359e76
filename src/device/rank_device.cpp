#include "device/rank_device.hpp"

#include <bit>

#include "base/keep_for_ever.hpp"
#include "base/mix.hpp"
#include "collectives/operations/checks.hpp"
#include "collectives/operations/kinds.hpp"

namespace tutti::detail::gpu {

namespace {

/// Calls `visit(view, is_used)` for each buffer that the member `rank` has passed. One in place is visited once.
template <class Visit>
void for_each_buffer(const Call& call, int rank, Visit visit) {
    const bool has_elements = traits_of(call.kind).takes_device_buffers;
    const bool reads = has_elements && reads_input(call, rank);
    const bool writes = has_elements && writes_output(call, rank);
    const View& in = call.input;
    const View& out = call.output;
    const bool is_in_place =
        in.data == out.data && in.count == out.count && in.stream == out.stream && in.on_device == out.on_device;
    visit(in, reads || (is_in_place && writes));
    if (!is_in_place) visit(out, writes);
    if (call.more == nullptr) return;
    for (const View& buffer : call.more->input_parts.value_or(std::span<const View>())) visit(buffer, reads);
    for (const View& buffer : call.more->output_parts.value_or(std::span<const View>())) visit(buffer, writes);
    for (const View& buffer : call.more->inputs) visit(buffer, true);
    if (call.more->outputs.data() == call.more->inputs.data()) return;
    for (const View& buffer : call.more->outputs) visit(buffer, true);
}

}  // namespace

// A library's own allgather and reduce_scatter take no lists, and a member launches without asking what the others
// have.
Residence residence_of(const Call& call, const DeviceCall& on_device) noexcept {
    const bool has_list = call.more != nullptr && (call.more->input_parts || call.more->output_parts) &&
                          (call.kind == Kind::allgather || call.kind == Kind::reduce_scatter);
    if (on_device.capture) return has_list ? Residence::graph_lists : Residence::graph;
    return has_list ? Residence::device_lists : Residence::device;
}

StagingMemory::StagingMemory(Device& device)
    : pinned(device.allocate_pinned(segments_in_flight * segment_bytes)),
      scratch(device.library() != nullptr ? device.allocate(segments_in_flight * segment_bytes) : nullptr) {
    for (std::size_t offset = 0; StagingArea & area : areas) {
        area = {device.make_stream(Priority::highest), pinned.get() + offset,
                scratch ? scratch.get() + offset : nullptr};
        offset += segment_bytes;
    }
}

Readiness::Readiness(RankDevice& owner, Stream* stream) : owner_(owner), stream_(stream) {
    {
        const std::scoped_lock hold(owner.lists_mutex_);
        if (owner.spare_events_.empty()) {
            owner.spare_events_.reserve(std::bit_ceil(++owner.events_made_));  // so that giving it back cannot fail
        } else {
            event_ = std::move(owner.spare_events_.back());
            owner.spare_events_.pop_back();
        }
    }
    if (!event_) event_ = owner.device().make_event();
    owner.device().record(event_.get(), stream);
}

Readiness::~Readiness() {
    if (!event_) return;
    const std::scoped_lock hold(owner_.lists_mutex_);
    owner_.spare_events_.push_back(std::move(event_));
}

DeviceCall RankDevice::inspect(const Call& call, int rank) noexcept {
    DeviceCall result;
    try {
        bool uses_host = false;
        for_each_buffer(call, rank, [&](View buffer, bool is_used) {
            if (!is_used) buffer.count = 0;
            uses_host |= !buffer.on_device && buffer.count > 0;
            if (buffer.on_device && buffer.count > 0) check(buffer);
        });
        // The empty ones come last, since they do not say where they are.
        for_each_buffer(call, rank, [&](View buffer, bool is_used) {
            if (!buffer.on_device) return;
            if (!is_used) buffer.count = 0;
            if (buffer.count == 0) check(buffer);
            if (call.kind != Kind::connect) come_after(stream_of(buffer), result);
        });
        if (uses_host) refuse("passed buffers both on the host and on the device; copy one of them");
        if (result.capture && !result.readiness.empty())
            refuse("passed buffers on several streams, of which one is being captured into a graph");
    } catch (...) {
        result.refusal = std::current_exception();
    }
    return result;
}

void RankDevice::come_after(Stream* stream, DeviceCall& call) {
    if (std::ranges::find(call.readiness, stream, &Readiness::stream) != call.readiness.end()) return;
    const std::optional<Capture> capture = device().capture_of(stream);
    if (!capture) return (void)call.readiness.emplace_back(*this, stream);
    if (call.capture && call.captured_stream != stream)
        refuse("passed buffers on several streams that are being captured into a graph");
    call.capture = capture;
    call.captured_stream = stream;
}

Device& RankDevice::check(const View& buffer) {
    if (!obstacle_.empty()) refuse("passed a device buffer, but {}", obstacle_);
    Device* own = device_;
    Device& found = platform_at(buffer.platform).device_of(buffer, own);
    if (own == nullptr && device_.compare_exchange_strong(own, &found)) return found;
    if (own == &found) return found;
    refuse("passed a buffer on {}, but has {}; a rank has one device", found.name(), own->name());
}

void RankDevice::adopt(Device& device) {
    if (Device* own = nullptr; !device_.compare_exchange_strong(own, &device) && own != &device) {
        throw Error(Errc::invalid_argument,
                    fmt::format("cannot take {}, since it has passed buffers on {}", device.name(), own->name()));
    }
}

StagingMemory& RankDevice::staging_memory(Priority priority) {
    const std::scoped_lock hold(resources_mutex_);
    std::unique_ptr<StagingMemory>& memory = resources_->staging.at(static_cast<std::size_t>(priority));
    if (!memory) memory = std::make_unique<StagingMemory>(device());
    return *memory;
}

Stream* RankDevice::copy_stream() {
    const std::scoped_lock hold(resources_mutex_);
    if (!resources_->copy_stream) resources_->copy_stream = device().make_stream(Priority::highest);
    return resources_->copy_stream.get();
}

void RankDevice::note_captured(const Capture& capture, std::uint64_t set, std::uint64_t sequence) {
    const std::scoped_lock hold(lists_mutex_);
    CapturedCalls& calls = captured_[capture.graph];
    if (calls.digest == 0 || calls.capture != capture.id) calls = {capture.id, set, 1};
    calls.has_other_sets |= calls.set != set;
    calls.digest = mix(calls.digest, sequence) | 1;
}

std::uint64_t RankDevice::digest_of(void* graph, std::uint64_t set) {
    const std::scoped_lock hold(lists_mutex_);
    const auto found = captured_.find(graph);
    if (found == captured_.end()) throw Error(Errc::invalid_argument, "passed a graph that holds no collective");
    if (found->second.set == set && !found->second.has_other_sets) return found->second.digest;
    throw Error(Errc::invalid_argument,
                "passed a graph that holds collectives of another set; capture each set's in a graph of its own");
}

void RankDevice::release(bool is_unused) noexcept {
    if (!is_unused) return keep_for_ever(std::move(resources_));
    *resources_ = {};
    const std::scoped_lock hold(lists_mutex_);
    spare_events_.clear();
}

}  // namespace tutti::detail::gpu
