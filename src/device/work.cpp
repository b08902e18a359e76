#include "device/work.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

using Verb = Launch::Verb;

Pass pass_in_group(const Call& call, const View& in, const View& out, const Membership& membership) {
    if (call.kind == Kind::allgather_grouped) return checked_allgather(in, out, membership);
    const Reduction reduction = checked_reduction(call, in.type, membership.size());
    if (call.kind == Kind::reduce_scatter_grouped)
        return reducing(checked_reduce_scatter(in, out, membership), reduction);
    return reducing(whole_pass(Collective::allreduce, {in.data, out.data, in.element_size}, in.count), reduction);
}

/// Whether `factor`, rounded to `type`, keeps that type's precision.
bool is_normal_in(ElementType type, double factor) noexcept {
    const double size = std::abs(factor);
    if (type == ElementType::float64) return std::isnormal(factor);
    if (type == ElementType::float16) return size >= 0x1p-14 && size <= 65'504;
    return size >= std::numeric_limits<float>::min() && size <= 0x1p127;
}

/// NCCL's integer average can overflow, its minimum and maximum can lose a NaN, and it scales only sums.
bool nccl_reduces(ElementType type, const Call& call, double factor) noexcept {
    using enum ElementType;
    if (type == int16 || type == uint16 || type == boolean || call.op > Op::max) return false;
    if (type >= float16 && (call.op == Op::min || call.op == Op::max)) return false;
    const bool is_plain = call.op != Op::average && call.prescale == 1 && call.postscale == 1;
    return is_plain || (type >= float16 && call.op <= Op::average && is_normal_in(type, factor));
}

class LaunchWriter {
public:
    LaunchWriter(std::vector<Launch>& launches, const Work& work, const Part& part, int rank) noexcept
        : launches_(launches), work_(work), part_(part), pass_(part.pass), rank_(rank) {}

    /// What is not reduced goes as bytes, whatever its type.
    void add(Verb verb, const std::byte* from, std::byte* to, std::size_t count, int peer = 0) const {
        if (count == 0) return;
        if (!part_.reduces()) return launches_.push_back({verb, from, to, count * pass_.element_size, peer});
        launches_.push_back({verb, from, to, count, peer, part_.type, work_.op, work_.factor});
    }

    void add_rooted(int root) const {
        if (pass_.collective == Collective::allgather) {
            std::byte* const to = block(pass_.output, root);
            return add(Verb::broadcast, root == rank_ ? pass_.input.data : to, to, pass_.output.blocks.count(root),
                       root);
        }
        add(Verb::reduce, block(pass_.input, root), root == rank_ ? pass_.output.data : nullptr,
            pass_.input.blocks.count(root), root);
    }

    void add_messages(int peer) const {
        if (peer == rank_ && pass_.in_place) return;
        const Collective collective = pass_.collective;
        const bool gathers = collective == Collective::gather;
        const bool scatters = collective == Collective::scatter;
        if (gathers ? peer == pass_.root : !scatters || rank_ == pass_.root) {
            const int sent = gathers ? rank_ : peer;
            add(Verb::send, block(pass_.input, sent), nullptr, pass_.input.blocks.count(sent), peer);
        }
        if (scatters ? peer == pass_.root : !gathers || rank_ == pass_.root) {
            const int received = scatters ? rank_ : peer;
            add(Verb::receive, nullptr, block(pass_.output, received), pass_.output.blocks.count(received), peer);
        }
    }

private:
    std::byte* block(const Pass::Side& side, int rank) const noexcept {
        return side.data + (side.blocks.offset(rank) - side.origin) * pass_.element_size;
    }

    std::vector<Launch>& launches_;
    const Work& work_;
    const Part& part_;
    const Pass& pass_;
    int rank_;
};

}  // namespace

Part::Part(const Pass& planned, const View& in, const View& out) noexcept
    : pass(planned),
      type(in.type),
      input{planned.input.data != nullptr ? bytes_in(in) : 0, in.on_device},
      output{planned.output.data != nullptr ? bytes_in(out) : 0, out.on_device} {}

Work::Work(const Call& call, const Membership& membership, const Pass& pass, std::unique_ptr<Procedure> prepared)
    : procedure(std::move(prepared)),
      is_group(call.kind >= Kind::allreduce_grouped && call.kind <= Kind::reduce_scatter_grouped),
      has_splits(call.kind == Kind::alltoall_ragged_into),
      op(call.op == Op::average ? Op::sum : call.op),
      factor(call.prescale * call.postscale / (call.op == Op::average ? membership.size() : 1)) {
    if (is_group) {
        for (std::size_t index = 0; index < call.more->inputs.size(); ++index) {
            const View& in = call.more->inputs[index];
            const View& out = call.more->outputs[index];
            parts.emplace_back(pass_in_group(call, in, out, membership), in, out);
        }
    } else {
        // A ragged call whose counts are known has just one pass.
        parts.emplace_back(procedure ? *procedure->next() : pass, call.input, call.output);
    }
    suits_nccl = std::ranges::all_of(parts, [&](const Part& part) {
        return !part.reduces() || (!membership.preferences.reproducible && nccl_reduces(part.type, call, factor));
    });
}

void add_divisible_launches(std::vector<Launch>& launches, const Work& work, const Part& part,
                            const Membership& membership) {
    const LaunchWriter writer(launches, work, part, membership.rank);
    const Pass& pass = part.pass;
    switch (pass.collective) {
    case Collective::allreduce: return writer.add(Verb::allreduce, pass.input.data, pass.output.data, pass.count);
    case Collective::reduce: return writer.add(Verb::reduce, pass.input.data, pass.output.data, pass.count, pass.root);
    case Collective::broadcast:
        return writer.add(Verb::broadcast, pass.output.data, pass.output.data, pass.count, pass.root);
    default:
        for (int root = 0; root < membership.size(); ++root) writer.add_rooted(root);
    }
}

void add_launches(std::vector<Launch>& launches, const Work& work, const Part& part, const Membership& membership) {
    const LaunchWriter writer(launches, work, part, membership.rank);
    const Pass& pass = part.pass;
    if (pass.collective > Collective::allgather) {
        for (int peer = 0; peer < membership.size(); ++peer) writer.add_messages(peer);
    } else if (pass.in_blocks &&
               pass.input.blocks.offset(membership.size()) == pass.count * membership.members.size()) {
        const Verb verb = part.reduces() ? Verb::reduce_scatter : Verb::allgather;  // NCCL's need equal blocks
        writer.add(verb, pass.input.data, pass.output.data, pass.count);
    } else {
        add_divisible_launches(launches, work, part, membership);
    }
}

}  // namespace tutti::detail::gpu
