#include "actors/sets/prepared_calls.hpp"

#include <algorithm>
#include <bit>

namespace tutti::detail {

namespace {

std::uintptr_t number_of(const void* pointer) noexcept { return reinterpret_cast<std::uintptr_t>(pointer); }

/// Zero for plain host memory.
std::uintptr_t extras_of(const View& buffer) noexcept {
    return number_of(buffer.shape) | number_of(buffer.guard) | static_cast<std::uintptr_t>(buffer.on_device);
}

bool have_same_elements(const View& one, const View& other) noexcept {
    return one.count == other.count && one.element_size == other.element_size && one.type == other.type;
}

bool have_same_bits(double one, double other) noexcept {
    return std::bit_cast<std::uint64_t>(one) == std::bit_cast<std::uint64_t>(other);
}

bool has_only_counts(const Call::More& more) noexcept {
    return more.sink == nullptr && more.combine == nullptr && !more.input_parts && !more.output_parts;
}

/// Tells most calls apart.
std::uint64_t fingerprint_of(const Call& call, std::uint64_t set) noexcept {
    const auto byte = [](auto field) { return std::uint64_t{static_cast<std::uint8_t>(field)}; };
    const std::uint64_t choices = (byte(call.kind) | byte(call.op) << 8) +
                                  (static_cast<std::uint64_t>(call.root) << 16) +
                                  (byte(call.input.data == call.output.data) << 40);
    const std::uint64_t size = call.input.count * call.input.element_size + call.output.count;
    return (std::rotl(choices, 20) + size + set) * 0x9e37'79b9'7f4a'7c15U;
}

void keep_offsets(Blocks& blocks, std::size_t members, std::vector<std::size_t>& kept) {
    if (blocks.offsets == nullptr) return;
    kept.assign(blocks.offsets, blocks.offsets + members + 1);
    blocks.offsets = kept.data();
}

}  // namespace

bool PreparedCall::is_possible_for(const Call& call) noexcept {
    if ((extras_of(call.input) | extras_of(call.output)) != 0 || call.op == Op::adasum) return false;
    if (call.more == nullptr)
        return traits_of(call.kind).family == Family::plain || call.kind == Kind::send || call.kind == Kind::receive;
    return traits_of(call.kind).family == Family::ragged && has_only_counts(*call.more);
}

void PreparedCall::assign_call(const Call& call, int rank) {
    signature.assign(call, 0);
    input_bytes_ = bytes_in(call.input);
    output_bytes_ = bytes_in(call.output);
    const bool is_in_use = borrows_buffers(call.kind);
    read_bytes_ = is_in_use && reads_input(call, rank) ? input_bytes_ : 0;
    written_bytes_ = is_in_use && writes_output(call, rank) ? output_bytes_ : 0;
    is_in_place_ = addresses_of(call.input).overlaps(addresses_of(call.output));
    has_rare_fields_ = call.more != nullptr || !call.name.empty();
    if (call.more == nullptr) return;
    splits_.assign(call.more->splits.begin(), call.more->splits.end());
    counts_.assign(call.more->counts.begin(), call.more->counts.end());
}

void PreparedCall::assign(const Call& call, int rank) {
    assign_call(call, rank);
    call_ = call;
}

void PreparedCall::assign(const Call& call, int rank, const Segmentation& segmentation) {
    constexpr std::size_t most_steps = 256;  // which bounds the memory, and beside which preparing a call is cheap
    if (segmentation.segment_count > 1 || segmentation.schedule->steps.size() > most_steps) return;
    assign_call(call, rank);
    arguments = *segmentation.arguments;
    is_in_place_ |= arguments.in_place;
    keep_offsets(arguments.input.blocks, segmentation.members.size(), input_offsets_);
    keep_offsets(arguments.output.blocks, segmentation.members.size(), output_offsets_);
    plan.assign(segmentation, 0);
    call_ = call;
}

bool PreparedCall::describes(const Call& call) const noexcept {
    if (call.kind != call_.kind || call.op != call_.op || call.root != call_.root || call.timeout.count() < 0 ||
        !have_same_bits(call.prescale, call_.prescale) || !have_same_bits(call.postscale, call_.postscale) ||
        !have_same_elements(call.input, call_.input) || !have_same_elements(call.output, call_.output) ||
        (extras_of(call.input) | extras_of(call.output)) != 0)
        return false;
    if ((call.input.data != call_.input.data || call.output.data != call_.output.data) && !has_same_addressing(call))
        return false;
    return (number_of(call.more) | call.name.size() | static_cast<std::size_t>(has_rare_fields_)) == 0 ||
           has_same_rare_fields(call);
}

/// Whether the buffers are null, apart or within each other just as those were that passed the checks.
[[gnu::noinline]] bool PreparedCall::has_same_addressing(const Call& call) const noexcept {
    if ((call.input.data == nullptr) != (call_.input.data == nullptr) ||
        (call.output.data == nullptr) != (call_.output.data == nullptr))
        return false;
    const auto lead_in = [](const Call& one) { return number_of(one.output.data) - number_of(one.input.data); };
    if (is_in_place_) return lead_in(call) == lead_in(call_);
    return !AddressRange::of(call.input.data, input_bytes_).overlaps(AddressRange::of(call.output.data, output_bytes_));
}

[[gnu::noinline]] bool PreparedCall::has_same_rare_fields(const Call& call) const noexcept {
    if (call.name != signature.name() || (call.more == nullptr) != (call_.more == nullptr)) return false;
    return call.more == nullptr || (has_only_counts(*call.more) && std::ranges::equal(call.more->splits, splits_) &&
                                    std::ranges::equal(call.more->counts, counts_));
}

CollectiveArguments PreparedCall::arguments_for(const Call& call) const noexcept {
    CollectiveArguments moved = arguments;
    const auto move_to = [](const View& buffer, CollectiveArguments::Side& side) {
        if (side.data != nullptr) side.data = static_cast<std::byte*>(const_cast<void*>(buffer.data));
    };
    move_to(call.input, moved.input);
    move_to(call.output, moved.output);
    return moved;
}

PreparedCall* PreparedCalls::find(const Call& call, std::uint64_t set) noexcept {
    const std::uint64_t fingerprint = fingerprint_of(call, set);
    PreparedCall* const prepared = bucket_of(fingerprint).slot_for(fingerprint).call.get();
    return prepared != nullptr && prepared->set == set && prepared->describes(call) ? prepared : nullptr;
}

/// Calls that share a fingerprint, or that cannot be prepared, are tried ever more rarely.
bool PreparedCalls::count(const Call& call, std::uint64_t set) noexcept {
    const std::uint64_t fingerprint = fingerprint_of(call, set);
    Bucket& bucket = bucket_of(fingerprint);
    if (Slot& slot = bucket.slot_for(fingerprint); slot.fingerprint == fingerprint) {
        return (!slot.call || slot.call->users == 0) && std::has_single_bit(++slot.sightings) &&
               PreparedCall::is_possible_for(call);
    }
    Slot& evicted = bucket[bucket.evictions++ % bucket.size()];
    evicted.fingerprint = fingerprint;
    evicted.sightings = 1;
    return false;
}

PreparedCall& PreparedCalls::room_for(const Call& call, std::uint64_t set) {
    const std::uint64_t fingerprint = fingerprint_of(call, set);
    std::unique_ptr<PreparedCall>& prepared = bucket_of(fingerprint).slot_for(fingerprint).call;
    if (!prepared) prepared = std::make_unique<PreparedCall>();
    prepared->clear();
    prepared->set = set;
    return *prepared;
}

}  // namespace tutti::detail
