#include "device/work.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "collectives/operations/checks.hpp"

namespace tutti::detail::gpu {

namespace {

using Verb = Launch::Verb;

CollectiveArguments arguments_in_group(const Call& call, const View& in, const View& out,
                                       const Membership& membership) {
    if (call.kind == Kind::allgather_grouped) return checked_allgather(in, out, membership);
    const Reduction reduction = checked_reduction(call, in.type, membership.size());
    if (call.kind == Kind::reduce_scatter_grouped)
        return reducing(checked_reduce_scatter(in, out, membership), reduction);
    return reducing(whole_arguments(Collective::allreduce, {in.data, out.data, in.element_size}, in.count), reduction);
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
    if (!has_library_type(type) || call.op > Op::max) return false;
    if (is_floating(type) && (call.op == Op::min || call.op == Op::max)) return false;
    const bool is_plain = call.op != Op::average && call.prescale == 1 && call.postscale == 1;
    return is_plain || (is_floating(type) && call.op <= Op::average && is_normal_in(type, factor));
}

class LaunchWriter {
public:
    LaunchWriter(std::vector<Launch>& launches, const Work& work, const Part& part, int rank) noexcept
        : launches_(launches), work_(work), part_(part), arguments_(part.arguments), rank_(rank) {}

    /// What is not reduced goes as bytes, whatever its type.
    void add(Verb verb, const std::byte* from, std::byte* to, std::size_t count, int peer = 0) const {
        if (count == 0) return;
        if (!part_.reduces()) return launches_.push_back({verb, from, to, count * arguments_.element_size, peer});
        launches_.push_back({verb, from, to, count, peer, part_.type, work_.op, work_.factor});
    }

    void add_rooted(int root) const {
        if (arguments_.collective == Collective::allgather) {
            std::byte* const to = block(arguments_.output, root);
            return add(Verb::broadcast, root == rank_ ? arguments_.input.data : to, to,
                       arguments_.output.blocks.count(root), root);
        }
        add(Verb::reduce, block(arguments_.input, root), root == rank_ ? arguments_.output.data : nullptr,
            arguments_.input.blocks.count(root), root);
    }

    void add_messages(int peer) const {
        if (peer == rank_ && arguments_.in_place) return;
        const Collective collective = arguments_.collective;
        const bool gathers = collective == Collective::gather;
        const bool scatters = collective == Collective::scatter;
        if (gathers ? peer == arguments_.root : !scatters || rank_ == arguments_.root) {
            const int sent = gathers ? rank_ : peer;
            add(Verb::send, block(arguments_.input, sent), nullptr, arguments_.input.blocks.count(sent), peer);
        }
        if (scatters ? peer == arguments_.root : !gathers || rank_ == arguments_.root) {
            const int received = scatters ? rank_ : peer;
            add(Verb::receive, nullptr, block(arguments_.output, received), arguments_.output.blocks.count(received),
                peer);
        }
    }

private:
    std::byte* block(const CollectiveArguments::Side& side, int rank) const noexcept {
        return side.data + side.place_of(rank, arguments_.element_size);
    }

    std::vector<Launch>& launches_;
    const Work& work_;
    const Part& part_;
    const CollectiveArguments& arguments_;
    int rank_;
};

}  // namespace

Part::Part(const CollectiveArguments& planned, const View& in, const View& out) noexcept
    : arguments(planned),
      type(in.type),
      input{planned.input.data != nullptr ? bytes_in(in) : 0, in.on_device},
      output{planned.output.data != nullptr ? bytes_in(out) : 0, out.on_device} {}

Work::Work(const Call& call, const Membership& membership, const CollectiveArguments& arguments,
           std::unique_ptr<MultiStepOperation> prepared)
    : steps(std::move(prepared)),
      is_group(traits_of(call.kind).family == Family::grouped),
      has_splits(call.kind == Kind::alltoall_ragged_into),
      op(call.op == Op::average ? Op::sum : call.op),
      factor(call.prescale * call.postscale / (call.op == Op::average ? membership.size() : 1)) {
    if (is_group) {
        for (std::size_t index = 0; index < call.more->inputs.size(); ++index) {
            const View& in = call.more->inputs[index];
            const View& out = call.more->outputs[index];
            parts.emplace_back(arguments_in_group(call, in, out, membership), in, out);
        }
    } else {
        Part& part = parts.emplace_back(arguments, call.input, call.output);
        const auto count_all_blocks = [&](Part::Side& side, const CollectiveArguments::Side& planned) {
            if (planned.places != nullptr)
                side.bytes = planned.blocks.offset(membership.size()) * arguments.element_size;
        };
        count_all_blocks(part.input, arguments.input);
        count_all_blocks(part.output, arguments.output);
    }
    suits_nccl = std::ranges::all_of(parts, [&](const Part& part) {
        return !part.reduces() || (!membership.preferences.reproducible && nccl_reduces(part.type, call, factor));
    });
}

void add_divisible_launches(std::vector<Launch>& launches, const Work& work, const Part& part,
                            const Membership& membership) {
    const LaunchWriter writer(launches, work, part, membership.rank);
    const CollectiveArguments& arguments = part.arguments;
    switch (arguments.collective) {
    case Collective::allreduce:
        return writer.add(Verb::allreduce, arguments.input.data, arguments.output.data, arguments.count);
    case Collective::reduce:
        return writer.add(Verb::reduce, arguments.input.data, arguments.output.data, arguments.count, arguments.root);
    case Collective::broadcast:
        return writer.add(Verb::broadcast, arguments.output.data, arguments.output.data, arguments.count,
                          arguments.root);
    case Collective::reduce_scatter:
    case Collective::allgather:
        for (int root = 0; root < membership.size(); ++root) writer.add_rooted(root);
        return;
    case Collective::barrier:
    case Collective::scan:
    case Collective::exclusive_scan:
    case Collective::gather:
    case Collective::scatter:
    case Collective::alltoall: throw Error(Errc::system, "cannot cut this collective into launches");
    }
}

bool needs_long_buffer(const Work& work, const Part& part, const Membership& membership) noexcept {
    const CollectiveArguments& arguments = part.arguments;
    if (work.launches_each_block || !arguments.in_blocks || arguments.collective > Collective::allgather) return false;
    // NCCL's own need equal blocks.
    return arguments.input.blocks.offset(membership.size()) == arguments.count * membership.members.size();
}

void add_launches(std::vector<Launch>& launches, const Work& work, const Part& part, const Membership& membership) {
    const LaunchWriter writer(launches, work, part, membership.rank);
    const CollectiveArguments& arguments = part.arguments;
    if (arguments.collective > Collective::allgather) {
        for (int peer = 0; peer < membership.size(); ++peer) writer.add_messages(peer);
    } else if (needs_long_buffer(work, part, membership)) {
        const Verb verb = part.reduces() ? Verb::reduce_scatter : Verb::allgather;
        writer.add(verb, arguments.input.data, arguments.output.data, arguments.count);
    } else {
        add_divisible_launches(launches, work, part, membership);
    }
}

}  // namespace tutti::detail::gpu
