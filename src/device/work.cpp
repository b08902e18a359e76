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

/// A library's sum of integers can overflow before it is averaged, and its minimum and maximum can lose a NaN.
bool library_reduces_well(ElementType type, const Call& call, double factor) noexcept {
    if (call.op > Op::max) return false;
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

Work::Work(const Call& call, const Membership& membership, const CollectiveArguments& arguments,
           std::unique_ptr<MultiStepOperation> prepared)
    : steps(std::move(prepared)),
      is_group(traits_of(call.kind).family == Family::grouped),
      has_splits(call.kind == Kind::alltoall_ragged_into),
      op(call.op == Op::average ? Op::sum : call.op),
      factor(call.prescale * call.postscale / (call.op == Op::average ? membership.size() : 1)),
      has_prescale(call.prescale != 1) {
    if (is_group) {
        for (std::size_t index = 0; index < call.more->inputs.size(); ++index) {
            const View& in = call.more->inputs[index];
            parts.push_back({arguments_in_group(call, in, call.more->outputs[index], membership), in.type});
        }
    } else if (call.kind != Kind::launch_graph) {
        parts.push_back({arguments, call.input.type});
    }
    for (const Part& part : parts) {
        if (!part.reduces()) continue;
        types |= 1U << static_cast<int>(part.type);
        is_plain_arithmetic &= !membership.preferences.reproducible && library_reduces_well(part.type, call, factor);
    }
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

namespace {

/// Lays out the launches of a whole collective: copies and scaling, then the library's, then copies and scaling again.
class WholeWriter {
public:
    WholeWriter(const Work& work, const Membership& membership, std::span<std::byte> scratch)
        : work_(work), membership_(membership), scratch_(scratch) {
        for (const Part& part : work.parts) add(part);
    }

    Kernel take() {
        launches_.insert(launches_.begin(), before_.begin(), before_.end());
        launches_.insert(launches_.end(), after_.begin(), after_.end());
        return {.launches = std::move(launches_), .scratch_bytes = scratch_bytes_};
    }

private:
    /// A plain sum lets the library reduce in the network, so the factor is a kernel of its own. It comes first where
    /// the sum may overflow without it.
    static bool scales_first(const Work& work, const Part& part) noexcept {
        return work.has_prescale || part.type == ElementType::float16;
    }

    std::byte* take_scratch(std::size_t bytes) noexcept {
        constexpr std::size_t alignment = 256;
        const std::size_t offset =
            std::exchange(scratch_bytes_, scratch_bytes_ + (bytes + alignment - 1) / alignment * alignment);
        return scratch_bytes_ <= scratch_.size() ? scratch_.data() + offset : nullptr;
    }

    /// The library's own allgather and reduce_scatter need equal blocks in one buffer.
    bool has_long_buffers(const CollectiveArguments& arguments) const noexcept {
        return arguments.in_blocks && arguments.input.places == nullptr && arguments.output.places == nullptr &&
               arguments.input.blocks.offset(membership_.size()) == arguments.count * membership_.members.size();
    }

    void add(const Part& part) {
        const CollectiveArguments& arguments = part.arguments;
        const std::size_t first = launches_.size();
        const LaunchWriter writer(launches_, work_, part, membership_.rank);
        if (arguments.collective > Collective::allgather) {
            for (int peer = 0; peer < membership_.size(); ++peer) writer.add_messages(peer);
        } else if (has_long_buffers(arguments)) {
            writer.add(part.reduces() ? Verb::reduce_scatter : Verb::allgather, arguments.input.data,
                       arguments.output.data, arguments.count);
        } else {
            add_divisible_launches(launches_, work_, part, membership_);
        }
        for (Launch& launch : std::span(launches_).subspan(first)) {
            if (launch.verb == Verb::send && arguments.collective == Collective::alltoall && arguments.in_place) {
                std::byte* const saved = take_scratch(launch.count);
                before_.push_back({Verb::copy, std::exchange(launch.from, saved), saved, launch.count});
            }
            if (launch.factor != 1) add_scaling(launch, scales_first(work_, part));
        }
    }

    void add_scaling(Launch& launch, bool comes_first) {
        Launch scaling{Verb::scale, launch.to, launch.to, launch.count, 0, launch.type};
        scaling.factor = std::exchange(launch.factor, 1);
        if (!comes_first) {
            if (launch.to != nullptr) after_.push_back(scaling);
            return;
        }
        if (launch.verb == Verb::reduce_scatter) scaling.count *= membership_.members.size();
        if (launch.verb != Verb::allreduce) scaling.to = take_scratch(scaling.count * size_of(launch.type));
        scaling.from = std::exchange(launch.from, scaling.to);
        before_.push_back(scaling);
    }

    const Work& work_;
    const Membership& membership_;
    std::span<std::byte> scratch_;
    std::size_t scratch_bytes_ = 0;
    std::vector<Launch> before_;
    std::vector<Launch> launches_;
    std::vector<Launch> after_;
};

}  // namespace

Kernel kernel_for(const Work& work, const Membership& membership, std::span<std::byte> scratch) {
    return WholeWriter(work, membership, scratch).take();
}

}  // namespace tutti::detail::gpu
