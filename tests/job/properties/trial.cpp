#include "job/properties/trial.hpp"

#include <algorithm>
#include <random>

#include "job/properties/expectation.hpp"
#include "job/properties/values.hpp"

namespace tutti::test {

namespace {

using enum detail::Collective;

Buffer buffer_at(std::byte* data, std::size_t bytes, ElementType type) {
    if (type == ElementType::opaque) return {reinterpret_cast<Triple*>(data), bytes / sizeof(Triple)};
    return {data, bytes / size_of(type), type};
}

Buffer with_shape(Buffer buffer, const Item& item, std::size_t rows) {
    if (!item.row_shape) return buffer;
    std::vector<std::size_t> extents = *item.row_shape;
    extents.insert(extents.begin(), rows);
    return shaped(buffer, Shape(extents));
}

/// `whole`, with `part` written over it.
Contents overlaid(const Contents& whole, const Contents& part, std::size_t offset) {
    Contents result = whole.slice(0, offset);
    result += part;
    result += whole.slice(result.size(), whole.size() - result.size());
    return result;
}

bool is_in_place(const Case& call, const Item& item, int rank) {
    const Operation& operation = call.operation;
    if (operation.collective == broadcast) return true;
    if (operation.variant == Variant::ragged || (operation.is_ragged() && operation.collective == alltoall))
        return false;
    return item.in_place[rank];
}

std::string compare(const std::string& role, const Contents& expected, const std::byte* actual) {
    const auto offset = expected.first_difference(actual);
    if (!offset) return {};
    return role + " is wrong from byte " + std::to_string(*offset) + " of " + std::to_string(expected.size()) + ". ";
}

}  // namespace

Trial::Trial(const ProcessSet& set, Case call) : call_(std::move(call)), rank_(set.rank()) {
    for (const Item& item : call_.items) lay_out(item);
    start(set);
}

std::byte* Trial::add_region(std::string_view role, const Item& item, Contents contents) {
    // Half of all buffers are mapped, in any mixture of ranks, inputs and outputs.
    static std::minstd_rand coin(rank_ + 1);  // NOLINT(bugprone-random-generator-seed): a run can be repeated
    GuardedMemory memory(contents.size(), item.skew * element_size(item.type), coin() % 64 < 32);
    regions_.push_back(
        {std::string(role) + " " + std::to_string(inputs_.size()), std::move(memory), std::move(contents)});
    return regions_.back().memory.data();
}

void Trial::lay_out(const Item& item) {
    auto [rows, input, output, own_offset] = expectation_of(call_, item, rank_);
    if (call_.operation.variant == Variant::ragged) ragged_values_ = std::exchange(output, {});

    const bool in_place = is_in_place(call_, item, rank_);
    std::byte* from = nullptr;
    std::byte* to = nullptr;
    if (!in_place) {
        from = add_region("input", item, input);
        to = add_region("output", item, output);
    } else if (input.size() > output.size()) {
        from = add_region("buffer", item, overlaid(input, output, own_offset));
        to = from + own_offset;
    } else {
        to = add_region("buffer", item, output);
        from = to + (input.size() < output.size() ? own_offset : 0);
    }
    output.inverted().write(to);
    input.write(from);

    Buffer in = buffer_at(from, input.size(), item.type);
    Buffer out = buffer_at(to, output.size(), item.type);
    const auto collective = call_.operation.collective;
    // A buffer that only the root needs is either empty, or the other one again.
    if (in_place && rank_ != call_.options.root) {
        if (collective == reduce || collective == gather) out = in;
        if (collective == scatter) in = out;
    }
    Buffer& with_rows = collective == scatter || collective == broadcast ? out : in;
    with_rows = with_shape(with_rows, item, rows);
    inputs_.emplace_back(in);
    outputs_.push_back(out);
}

void Trial::start(const ProcessSet& set) {
    const bool gathers = call_.operation.collective == allgather;
    switch (call_.operation.variant) {
    case Variant::plain: future_ = start_plain(set); break;
    case Variant::grouped: future_ = start_grouped(set); break;
    case Variant::ragged:
        ragged_future_ =
            gathers ? set.allgather_ragged(inputs_[0]) : set.alltoall_ragged(inputs_[0], call_.splits[rank_]);
        break;
    case Variant::ragged_into:
        future_ = gathers ? set.allgather_ragged(inputs_[0], outputs_[0], received_rows())
                          : set.alltoall_ragged(inputs_[0], call_.splits[rank_], outputs_[0], received_rows());
    }
}

Future<> Trial::start_plain(const ProcessSet& set) const {
    const RootReductionOptions& options = call_.options;
    const ReductionOptions reduction{options.op, options.prescale, options.postscale};
    switch (call_.operation.collective) {
    case broadcast: return set.broadcast(outputs_[0], {.root = options.root});
    case allreduce: return set.allreduce(inputs_[0], outputs_[0], reduction);
    case reduce: return set.reduce(inputs_[0], outputs_[0], options);
    case reduce_scatter: return set.reduce_scatter(inputs_[0], outputs_[0], reduction);
    case allgather: return set.allgather(inputs_[0], outputs_[0]);
    case gather: return set.gather(inputs_[0], outputs_[0], {.root = options.root});
    case scatter: return set.scatter(inputs_[0], outputs_[0], {.root = options.root});
    case alltoall: return set.alltoall(inputs_[0], outputs_[0]);
    case barrier: break;
    }
    return set.barrier();
}

Future<> Trial::start_grouped(const ProcessSet& set) const {
    const ReductionOptions reduction{call_.options.op, call_.options.prescale, call_.options.postscale};
    if (call_.operation.collective == allgather) return set.allgather_grouped(inputs_, outputs_);
    if (call_.operation.collective == allreduce) return set.allreduce_grouped(inputs_, outputs_, reduction);
    return set.reduce_scatter_grouped(inputs_, outputs_, reduction);
}

std::vector<std::size_t> Trial::received_rows() const {
    std::vector<std::size_t> rows(call_.splits.size());
    std::ranges::transform(call_.splits, rows.begin(), [&](const auto& sent) { return sent[rank_]; });
    return rows;
}

std::string Trial::check_ragged(const Ragged<std::byte>& result) const {
    if (result.counts != received_rows()) return "the counts are wrong. ";
    if (result.values.size() != ragged_values_.size()) return "the number of values is wrong. ";
    return compare("the result", ragged_values_, result.values.data());
}

std::string Trial::finish() {
    std::string faults;
    try {
        if (future_) future_->get();
        if (ragged_future_) faults = check_ragged(ragged_future_->get());
    } catch (const Error& error) {
        return error.what();
    }
    for (const Region& region : regions_) {
        faults += compare(region.role, region.contents, region.memory.data());
        if (!region.memory.guards_hold()) faults += "bytes beside " + region.role + " were overwritten. ";
    }
    return faults;
}

}  // namespace tutti::test
