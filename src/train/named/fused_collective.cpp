#include "train/named/fused_collective.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <tuple>

namespace tutti::detail::named {

namespace {

// A larger buffer would not be packed with others. Alone, it need not wait for them.
constexpr std::size_t largest_fused_bytes = 512 << 10;

// A name that was matched at the last moment is given time to run.
constexpr std::chrono::milliseconds shortest_timeout{1000};

bool may_fuse(const CallFields& fields, bool on_device) {
    const bool has_grouped_form =
        fields.kind == Kind::allreduce || fields.kind == Kind::allgather || fields.kind == Kind::reduce_scatter;
    return has_grouped_form && !on_device && fields.op != Op::adasum &&
           fields.count * fields.element_size <= largest_fused_bytes;
}

/// What the requests of one collective have in common.
std::tuple<Kind, Op, std::uint64_t, std::uint64_t> fusion_key(const CallFields& fields) {
    const auto bits = [](double scale) { return std::bit_cast<std::uint64_t>(scale + 0.0); };  // -0 is +0
    return {fields.kind, fields.op, bits(fields.prescale), bits(fields.postscale)};
}

}  // namespace

std::vector<FusedCollective> FusedCollective::start_all(std::span<const Match> matches, const PrivateSets& sets) {
    std::vector<FusedCollective> collectives;
    std::map<decltype(fusion_key({})), std::size_t> open;  // the collectives that take further requests
    for (const Match& match : matches) {
        if (match.error) continue;
        const CallFields& fields = match.request->submission.fields;
        std::size_t index = collectives.size();
        if (may_fuse(fields, match.on_device)) index = open.try_emplace(fusion_key(fields), index).first->second;
        if (index < collectives.size()) {
            collectives[index].requests_.push_back(match.request);
        } else {
            collectives.push_back(FusedCollective(match));
        }
    }
    for (FusedCollective& collective : collectives) collective.start(sets);
    return collectives;
}

void FusedCollective::start(const PrivateSets& sets) {
    const Submission& submission = requests_.front()->submission;
    const Clock::time_point deadline = std::ranges::min(requests_, {}, &NamedRequest::deadline)->deadline;
    const ReductionOptions options{
        .op = submission.fields.op,
        .prescale = submission.fields.prescale + 0.0,  // the fields take -0 for +0, so the set must not see either
        .postscale = submission.fields.postscale + 0.0,
        .name = submission.name,
        .timeout = std::max(shortest_timeout, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()))};
    if (requests_.size() > 1) return start_fused(sets.hosts, options);
    start_alone(on_device_ ? sets.devices : sets.hosts, options);
}

void FusedCollective::start_alone(const ProcessSet& set, const ReductionOptions& options) {
    const NamedRequest& request = *requests_.front();
    const Options common{options.name, options.timeout};
    const RootOptions rooted{request.submission.fields.root, options.name, options.timeout};
    const Where where = request.where();
    switch (request.submission.fields.kind) {
    case Kind::allreduce: plain_ = set.allreduce(request.input, request.output, options, where); break;
    case Kind::reduce_scatter: plain_ = set.reduce_scatter(request.input, request.output, options, where); break;
    case Kind::allgather: plain_ = set.allgather(request.input, request.output, common, where); break;
    case Kind::alltoall: plain_ = set.alltoall(request.input, request.output, common, where); break;
    case Kind::allgather_ragged: ragged_ = set.allgather_ragged(request.input, common, where); break;
    case Kind::alltoall_ragged: ragged_ = set.alltoall_ragged(request.input, request.splits, common, where); break;
    default: plain_ = set.broadcast(request.output, rooted, where);
    }
}

void FusedCollective::start_fused(const ProcessSet& set, const ReductionOptions& options) {
    std::vector<ConstBuffer> inputs;
    std::vector<Buffer> outputs;
    for (const NamedRequest* request : requests_) {
        inputs.push_back(request->input);
        outputs.push_back(request->output);
    }
    const Where where = requests_.front()->where();
    switch (requests_.front()->submission.fields.kind) {
    case Kind::allreduce: plain_ = set.allreduce_grouped(inputs, outputs, options, where); break;
    case Kind::reduce_scatter: plain_ = set.reduce_scatter_grouped(inputs, outputs, options, where); break;
    default: plain_ = set.allgather_grouped(inputs, outputs, {options.name, options.timeout}, where);
    }
}

void FusedCollective::finish() {
    Sink* const sink = requests_.front()->sink;
    if (sink == nullptr) return plain_.get();
    const auto [bytes, counts] = ragged_.get();
    void* const room = sink->make_room(counts, bytes.size());
    if (!bytes.empty()) std::memcpy(room, bytes.data(), bytes.size());
}

}  // namespace tutti::detail::named
