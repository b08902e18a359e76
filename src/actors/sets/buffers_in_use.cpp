#include "actors/sets/buffers_in_use.hpp"

#include "actors/sets/set_actor.hpp"
#include "collectives/operations/checks.hpp"

namespace tutti::detail {

namespace {

constexpr int most_recent_uses = 8;

/// Calls `visit(view, is_written)` for the program's buffers that the member `rank` touches. It leaves out an input
/// that lies within its output.
template <class Visit>
void for_each_used_buffer(const Call& call, int rank, Visit visit) {
    if (!borrows_buffers(call.kind)) return;
    const auto visit_pair = [&](const View& input, const View& output) {
        if (output.count > 0) visit(output, true);
        if (input.count > 0 && !addresses_of(output).contains(addresses_of(input))) visit(input, false);
    };
    const Call::More* const more = call.more;
    const bool reads = reads_input(call, rank);
    const bool writes = writes_output(call, rank);
    const View none;
    visit_pair(reads && (more == nullptr || !more->input_parts) ? call.input : none,
               writes && (more == nullptr || !more->output_parts) ? call.output : none);
    if (more == nullptr) return;
    if (more->residual != nullptr) visit_pair(none, *more->residual);
    if (reads && more->input_parts) {
        for (const View& part : *more->input_parts) visit_pair(part, none);
    }
    if (writes && more->output_parts) {
        for (const View& part : *more->output_parts) visit_pair(none, part);
    }
    for (std::size_t pair = 0; pair < more->inputs.size(); ++pair) visit_pair(more->inputs[pair], more->outputs[pair]);
}

void describe_use(Operation::BufferUse& use, Operation& operation, const SetActor* group, AddressRange range,
                  bool is_written, bool is_on_device = false) noexcept {
    use.range = range;
    use.group = group;
    use.operation = &operation;
    use.is_written = is_written;
    use.is_on_device = is_on_device;
}

/// Works out the buffers of a host message or a plain collective, whose `Call` is gone.
void describe_lone(Operation& operation) noexcept {
    auto& [uses, few, many] = operation.buffers;
    const auto add = [&](const void* data, std::size_t bytes, bool is_written) {
        if (data == nullptr || bytes == 0) return;
        uses = std::span(few).first(uses.size() + 1);
        describe_use(uses.back(), operation, operation.is_message() ? nullptr : operation.set,
                     AddressRange::of(data, bytes), is_written);
    };
    if (operation.is_message()) {
        const Kind kind = operation.message.signature.kind;
        if (borrows_buffers(kind)) add(operation.message.data, operation.bytes, is_receive(kind));
        return;
    }
    if (operation.steps) return;
    using enum Collective;
    const CollectiveArguments& arguments = operation.arguments;
    const Collective collective = arguments.collective;
    const Membership& membership = *operation.set->membership();
    const auto bytes_of = [&](const CollectiveArguments::Side& side, bool is_own_block) {
        if (!arguments.in_blocks) return arguments.count * arguments.element_size;
        const Blocks& blocks = side.blocks;
        return (is_own_block ? blocks.count(membership.rank) : blocks.offset(membership.size())) *
               arguments.element_size;
    };
    add(arguments.input.data, bytes_of(arguments.input, collective == allgather || collective == gather), false);
    add(arguments.output.data, bytes_of(arguments.output, collective == reduce_scatter || collective == scatter),
        collective != broadcast || arguments.root != membership.rank);
}

}  // namespace

[[gnu::noinline]] bool BuffersInUse::check(const Call& call, Operation& operation) {
    if (Operation* const lone = std::exchange(lone_, nullptr)) {
        if (lone->buffers.uses.empty()) describe_lone(*lone);
        add(*lone);
    }
    describe(call, operation);
    bool must_wait = false;
    for (const Use& use : operation.buffers.uses) {
        const Use* conflict = find_conflict(use.range, use.is_written, nullptr);
        if (conflict != nullptr && use.group != nullptr && conflict->group == use.group) {
            must_wait = true;
            conflict = find_conflict(use.range, use.is_written, use.group);
        }
        if (conflict == nullptr) continue;
        refuse("passed a buffer that still belongs to {}; wait for that first, or use another buffer",
               conflict->operation->set->title(*conflict->operation));
    }
    return must_wait;
}

[[gnu::noinline]] bool BuffersInUse::are_free(AddressRange read, AddressRange written) noexcept {
    if (lone_ == nullptr)
        return find_conflict(read, false, nullptr) == nullptr && find_conflict(written, true, nullptr) == nullptr;
    if (lone_->buffers.uses.empty()) describe_lone(*lone_);
    for (const Use& use : lone_->buffers.uses) {  // NOLINT(readability-use-anyofallof): that is unrolled
        if (use.range.overlaps(written) || (use.is_written && use.range.overlaps(read))) return false;
    }
    return true;
}

/// It passes over the collectives of the set `excepted`, unless that is null.
inline const BuffersInUse::Use* BuffersInUse::find_conflict(AddressRange range, bool is_written,
                                                            const void* excepted) const noexcept {
    if (range.empty()) return nullptr;
    for (const Use& other : recent_) {
        if (other.range.overlaps(range) && (is_written || other.is_written) &&
            (excepted == nullptr || other.group != excepted))
            return &other;
    }
    const auto find_in = [&](const RangeIndex& index) {
        return excepted == nullptr ? index.find_overlap(range) : index.find_overlap_outside(excepted, range);
    };
    const RangeIndex::Entry* found = find_in(written_);
    if (found == nullptr && is_written) found = find_in(read_);
    return static_cast<const Use*>(found);
}

[[gnu::flatten, gnu::noinline]] void BuffersInUse::describe(const Call& call, Operation& operation) {
    auto& [uses, few, many] = operation.buffers;
    const int rank = operation.set->membership()->rank;
    const SetActor* const group = is_message(call.kind) ? nullptr : operation.set;
    std::size_t count = 0;
    if (call.more != nullptr) for_each_used_buffer(call, rank, [&](const View&, bool) { ++count; });
    if (count > few.size()) many.resize(count);
    Use* const first = count > few.size() ? many.data() : few.data();
    Use* next = first;
    for_each_used_buffer(call, rank, [&](const View& buffer, bool is_written) {
        describe_use(*next++, operation, group, addresses_of(buffer), is_written, buffer.on_device);
    });
    uses = {first, next};
}

[[gnu::noinline]] void BuffersInUse::add(Operation& operation) noexcept {
    for (Use& use : operation.buffers.uses) {
        if (use.range.empty()) continue;
        recent_.push_back(use);
        if (++recent_count_ <= most_recent_uses) continue;
        Use& oldest = recent_.front();
        unlink(oldest);
        (oldest.is_written ? written_ : read_).add(oldest);
    }
}

inline void BuffersInUse::unlink(Use& use) noexcept {
    if (!use.in_recent.is_linked()) return use.unlink();
    use.in_recent.unlink();
    --recent_count_;
}

[[gnu::noinline]] void BuffersInUse::remove_uses(Operation& operation) noexcept {
    for (Use& use : operation.buffers.uses) unlink(use);
    operation.buffers.many = std::vector<Use>();  // a recycled operation would keep the memory
}

void BuffersInUse::on_handed_over(Operation& operation) noexcept {
    for (Use& use : operation.buffers.uses) {
        if (!use.is_on_device) continue;
        unlink(use);
        use.range = {};
    }
}

}  // namespace tutti::detail
