#include "job/properties/trial.hpp"

#include <algorithm>
#include <cstring>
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
    auto [rows, input, output, own_offset, keeps_output] = expectation_of(call_, item, rank_);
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
    (keeps_output ? output : output.inverted()).write(to);
    input.write(from);

    Buffer in = buffer_at(from, input.size(), item.type);
    Buffer out = buffer_at(to, output.size(), item.type);
    const auto collective = call_.operation.collective;
    // A buffer that only the root needs is either empty, or the other one again.
    if (in_place && rank_ != call_.options.root) {
        if (collective == reduce || collective == gather) out = in;
        if (collective == scatter) in = out;
    }
    const bool is_output_shaped =
        collective == broadcast || (collective == scatter && call_.operation.variant != Variant::ragged);
    Buffer& with_rows = is_output_shaped ? out : in;
    with_rows = with_shape(with_rows, item, rows);
    inputs_.emplace_back(in);
    outputs_.push_back(out);
    if (call_.in_parts[rank_]) lay_out_parts(item, in_place);
}

/// In place, the parts are those of the long buffer. Otherwise each moves to memory of its own.
void Trial::lay_out_parts(const Item& item, bool in_place) {
    const auto collective = call_.operation.collective;
    if ((collective == gather || collective == scatter) && rank_ != call_.options.root) return;
    Region* const input = in_place ? nullptr : &regions_[regions_.size() - 2];
    Region* const output = in_place ? nullptr : &regions_.back();
    if (collective != allgather && collective != gather) input_parts_ = parts_of(item, inputs_[0], input);
    if (collective == reduce_scatter || collective == scatter) return;
    output_parts_ = parts_of(item, outputs_[0], output);
    if (output != nullptr) output->contents = output->contents.inverted();
}

/// `moved` is the region of `whole`, or null if the parts stay there.
std::vector<Buffer> Trial::parts_of(const Item& item, Buffer whole, Region* moved) {
    const std::size_t members = call_.members.size();
    std::vector<Buffer> parts;
    for (std::size_t rank = 0, offset = 0; rank < members; ++rank) {
        std::size_t rows = item.rows;
        if (call_.operation.reduces()) rows = rows / members + (rank < rows % members ? 1 : 0);
        const std::size_t bytes = rows * item.row_bytes();
        std::byte* data = static_cast<std::byte*>(whole.data()) + offset;
        if (moved != nullptr) {
            std::byte* const own =
                add_region("a part of " + moved->role + ",", item, moved->contents.slice(offset, bytes));
            data = static_cast<std::byte*>(std::memcpy(own, data, bytes));
        }
        const Buffer part = buffer_at(data, bytes, item.type);
        parts.push_back(whole.shape().extents().empty() ? part : with_shape(part, item, rows));
        offset += bytes;
    }
    return parts;
}

void Trial::start(const ProcessSet& set) {
    switch (call_.operation.variant) {
    case Variant::plain:
        if (call_.in_parts[rank_]) {
            future_ = start_in_parts(set);
        } else {
            future_ = call_.combines ? start_combined(set) : start_plain(set);
        }
        break;
    case Variant::grouped: future_ = start_grouped(set); break;
    case Variant::ragged: ragged_future_ = start_ragged(set); break;
    case Variant::ragged_into: future_ = start_ragged_into(set);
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
    case scan: return set.scan(inputs_[0], outputs_[0], reduction);
    case exclusive_scan: return set.exclusive_scan(inputs_[0], outputs_[0], reduction);
    case allgather: return set.allgather(inputs_[0], outputs_[0]);
    case gather: return set.gather(inputs_[0], outputs_[0], {.root = options.root});
    case scatter: return set.scatter(inputs_[0], outputs_[0], {.root = options.root});
    case alltoall: return set.alltoall(inputs_[0], outputs_[0]);
    case barrier: break;
    }
    return set.barrier();
}

Future<> Trial::start_combined(const ProcessSet& set) const {
    const auto collective = call_.operation.collective;
    if (collective == allreduce) return set.allreduce(inputs_[0], outputs_[0], compose_triples);
    if (collective == reduce) return set.reduce(inputs_[0], outputs_[0], compose_triples, {.root = call_.options.root});
    if (collective == scan) return set.scan(inputs_[0], outputs_[0], compose_triples);
    if (collective == exclusive_scan) return set.exclusive_scan(inputs_[0], outputs_[0], compose_triples);
    return set.reduce_scatter(inputs_[0], outputs_[0], compose_triples);
}

Future<> Trial::start_in_parts(const ProcessSet& set) const {
    const auto collective = call_.operation.collective;
    const RootReductionOptions& options = call_.options;
    if (collective == allgather) return set.allgather(inputs_[0], output_parts_);
    if (collective == gather) return set.gather(inputs_[0], output_parts_, {.root = options.root});
    if (collective == scatter) return set.scatter(input_parts_, outputs_[0], {.root = options.root});
    if (collective == alltoall) return set.alltoall(input_parts_, output_parts_);
    if (call_.combines) return set.reduce_scatter(input_parts_, outputs_[0], compose_triples);
    return set.reduce_scatter(input_parts_, outputs_[0], {options.op, options.prescale, options.postscale});
}

Future<Ragged<std::byte>> Trial::start_ragged(const ProcessSet& set) const {
    const auto collective = call_.operation.collective;
    if (collective == allgather) return set.allgather_ragged(inputs_[0]);
    if (collective == gather) return set.gather_ragged(inputs_[0], {.root = call_.options.root});
    if (collective == scatter) return set.scatter_ragged(inputs_[0], call_.splits[rank_], {.root = call_.options.root});
    return set.alltoall_ragged(inputs_[0], call_.splits[rank_]);
}

Future<> Trial::start_ragged_into(const ProcessSet& set) const {
    const auto collective = call_.operation.collective;
    const RootReductionOptions& options = call_.options;
    const Buffer& in = inputs_[0];
    const Buffer& out = outputs_[0];
    const std::vector<std::size_t>& splits = call_.splits[rank_];
    if (collective == allgather) return set.allgather_ragged(in, out, received_rows());
    if (collective == gather) return set.gather_ragged(in, out, received_rows(), {.root = options.root});
    if (collective == scatter) return set.scatter_ragged(in, out, splits, {.root = options.root});
    if (collective == alltoall) return set.alltoall_ragged(in, splits, out, received_rows());
    if (call_.combines) return set.reduce_scatter_ragged(in, out, splits, compose_triples);
    return set.reduce_scatter_ragged(in, out, splits, {options.op, options.prescale, options.postscale});
}

Future<> Trial::start_grouped(const ProcessSet& set) const {
    const ReductionOptions reduction{call_.options.op, call_.options.prescale, call_.options.postscale};
    if (call_.operation.collective == allgather) return set.allgather_grouped(inputs_, outputs_);
    if (call_.operation.collective == allreduce) return set.allreduce_grouped(inputs_, outputs_, reduction);
    return set.reduce_scatter_grouped(inputs_, outputs_, reduction);
}

std::vector<std::size_t> Trial::received_rows() const {
    const int root = call_.options.root;
    if (call_.operation.collective == gather && rank_ != root) return {};
    std::vector<std::size_t> rows(call_.splits.size());
    for (int from = 0; from < call_.size(); ++from) {
        if (call_.operation.collective != scatter || from == root) rows[from] = call_.splits[from][rank_];
    }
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
