#include "work.hpp"

#include "collectives/operations/kinds.hpp"

namespace tutti::detail::simulation {

namespace {

/// The kind of each buffer of a group, and otherwise `kind`.
Kind plain_kind(Kind kind) {
    if (kind == Kind::allreduce_grouped) return Kind::allreduce;
    if (kind == Kind::allgather_grouped) return Kind::allgather;
    return kind == Kind::reduce_scatter_grouped ? Kind::reduce_scatter : kind;
}

bool is_ragged_alltoall(Kind kind) { return kind == Kind::alltoall_ragged || kind == Kind::alltoall_ragged_into; }
bool is_ragged_allgather(Kind kind) { return kind == Kind::allgather_ragged || kind == Kind::allgather_ragged_into; }

std::uint32_t datum(const Action& action, int rank, std::size_t index) {
    return static_cast<std::uint32_t>(mix(mix(action.salt, rank), index));
}

void append_data(Words& words, const Action& action, int rank, std::size_t first, std::size_t count) {
    for (std::size_t index = first; index < first + count; ++index) words.push_back(datum(action, rank, index));
}

/// How many elements go from one member to another.
std::size_t part_size(const Action& action, int from, int to) {
    if (is_ragged_alltoall(action.kind)) return mix(mix(action.shape, from), to) % (action.count + 1);
    return is_ragged_allgather(action.kind) ? mix(action.shape, from) % (action.count + 1) : action.count;
}

std::size_t part_offset(const Action& action, int from, int to) {
    std::size_t offset = 0;
    for (int earlier = 0; earlier < to; ++earlier) offset += part_size(action, from, earlier);
    return offset;
}

Words input_of(const Action& action, Kind kind, int rank, int size) {
    const bool is_rooted = kind == Kind::broadcast || kind == Kind::broadcast_value || kind == Kind::scatter;
    if (kind == Kind::barrier || is_receive(kind) || (is_rooted && rank != action.root)) return {};
    const bool is_dealt = kind == Kind::scatter || kind == Kind::alltoall || is_ragged_alltoall(kind);
    Words input;
    append_data(input, action, rank, 0, part_offset(action, rank, is_dealt ? size : 1));
    return input;
}

Words reduction_of(const Action& action, int size, std::size_t first, std::size_t count) {
    Words result(count);
    for (int rank = 0; rank < size; ++rank) {
        for (std::size_t index = 0; index < count; ++index) {
            const std::uint32_t value = datum(action, rank, first + index);
            result[index] = action.op == Op::sum ? result[index] + value : std::max(result[index], value);
        }
    }
    return result;
}

Words result_of(const Action& action, Kind kind, int rank, int size) {
    Words result;
    if ((kind == Kind::reduce || kind == Kind::gather) && rank != action.root) return result;
    switch (kind) {
    case Kind::barrier:
    case Kind::send:
    case Kind::send_value: break;
    case Kind::allreduce:
    case Kind::reduce: return reduction_of(action, size, 0, action.count);
    case Kind::reduce_scatter: {
        const std::size_t each = action.count / size;
        const std::size_t extra = action.count % size;
        const std::size_t me = rank;
        return reduction_of(action, size, me * each + std::min(me, extra), each + (me < extra ? 1 : 0));
    }
    case Kind::broadcast:
    case Kind::broadcast_value:
    case Kind::receive:
    case Kind::receive_up_to:
    case Kind::receive_value: append_data(result, action, action.root, 0, action.count); break;
    case Kind::scatter: append_data(result, action, action.root, rank * action.count, action.count); break;
    default:
        for (int from = 0; from < size; ++from) {
            const bool is_dealt = kind == Kind::alltoall || is_ragged_alltoall(kind);
            append_data(result, action, from, is_dealt ? part_offset(action, from, rank) : 0,
                        part_size(action, from, rank));
        }
    }
    return result;
}

View view_of_words(const Words& words) { return {words.data(), words.size(), sizeof poison, ElementType::uint32}; }

}  // namespace

Work::Work(const Action& action, Kind kind, int rank, int size, std::chrono::milliseconds timeout)
    : call_(kind, Options{action.name, timeout}, std::source_location::current()) {
    const Kind plain = plain_kind(kind);
    if (plain == Kind::allreduce || plain == Kind::reduce || plain == Kind::reduce_scatter) call_.op = action.op;
    if (plain != kind) {
        Random random(action.shape);
        for (int buffers = random.between(1, 4); buffers > 0; --buffers) {
            Action part = action;
            part.count = random.below(static_cast<int>(action.count) + 1);
            part.salt += buffers;
            add_buffers(part, plain, rank, size);
        }
        more_ = {.inputs = inputs_, .outputs = outputs_};
        call_.more = &more_;
        return;
    }

    add_buffers(action, kind, rank, size);
    if (is_message(kind)) {
        describe_message(action);
        return;
    }
    if (kind != Kind::barrier) {
        call_.input = inputs_.front();
        call_.output = outputs_.front();
    }
    if (kind == Kind::broadcast || kind == Kind::reduce || kind == Kind::gather || kind == Kind::scatter)
        call_.root = action.root;
    if (kind < Kind::send) return;

    call_.more = &more_;
    if (kind == Kind::broadcast_value) {
        call_.root = action.root;
        call_.input = {call_.input.data, call_.input.count * sizeof poison};
        counts_ = {action.count * sizeof poison};
        more_.value_type = "words";
    } else {
        for (int other = 0; other < size; ++other) {
            counts_.push_back(part_size(action, other, rank));
            if (is_ragged_alltoall(kind)) splits_.push_back(part_size(action, rank, other));
        }
        more_.splits = splits_;
    }
    if (kind == Kind::allgather_ragged_into || kind == Kind::alltoall_ragged_into) {
        more_.counts = counts_;
    } else {
        call_.output = {};
        buffers_.front().output.clear();
        more_.sink = this;
    }
}

void Work::describe_message(const Action& action) {
    const Kind kind = call_.kind;
    Buffers& buffers = buffers_.front();
    call_.tag = action.tag;
    call_.root = action.receiver;
    if (is_receive(kind)) call_.root = action.from_any ? any_rank : action.root;
    if (kind != Kind::send && kind != Kind::receive) call_.more = &more_;
    if (kind == Kind::send_value || kind == Kind::receive_value) more_.value_type = "words";
    if (kind == Kind::send) call_.input = inputs_.front();
    if (kind == Kind::send_value) call_.input = {buffers.input.data(), action.count * sizeof poison};
    if (kind == Kind::receive_up_to) {
        buffers.expected.resize(action.count + action.shape % 3);
        buffers.output.resize(buffers.expected.size());
        more_.receipt = &receipt_;
        expected_receipt_ = {action.root, action.count};
    }
    if (kind == Kind::receive || kind == Kind::receive_up_to) call_.output = view_of_words(buffers.output);
    if (kind == Kind::receive_value) {
        counts_ = {action.count * sizeof poison};
        buffers.output.clear();
        more_.sink = this;
    }
}

void Work::add_buffers(const Action& action, Kind kind, int rank, int size) {
    Buffers& buffers = buffers_.emplace_back();
    buffers.input = input_of(action, kind, rank, size);
    buffers.expected = result_of(action, kind, rank, size);
    const bool in_place =
        kind == Kind::broadcast || (action.in_place && (kind == Kind::allreduce || kind == Kind::alltoall));
    if (in_place) buffers.output = std::exchange(buffers.input, {});
    buffers.output.resize(buffers.expected.size());
    buffers.original = buffers.input;
    inputs_.push_back(view_of_words(in_place ? buffers.output : buffers.input));
    outputs_.push_back(view_of_words(buffers.output));
}

void* Work::make_room(std::span<const std::size_t> counts, std::size_t bytes) {
    has_right_counts_ = std::ranges::equal(counts, counts_);
    buffers_.front().output.assign((bytes + sizeof poison - 1) / sizeof poison, 0);
    return buffers_.front().output.data();
}

bool Work::is_right() const {
    return has_right_counts_ && receipt_.received.from == expected_receipt_.from &&
           receipt_.received.count == expected_receipt_.count &&
           std::ranges::all_of(buffers_, [](const Buffers& one) { return one.output == one.expected; });
}

bool Work::has_kept_its_input() const {
    return std::ranges::all_of(buffers_, [](const Buffers& one) { return one.input == one.original; });
}

void Work::retire() {
    for (Buffers& one : buffers_) {
        std::ranges::fill(one.input, poison);
        std::ranges::fill(one.output, poison);
        one.expected = one.original = Words();
    }
}

bool Work::is_untouched() const {
    const auto is_poison = [](std::uint32_t word) { return word == poison; };
    return std::ranges::all_of(buffers_, [&](const Buffers& one) {
        return std::ranges::all_of(one.input, is_poison) && std::ranges::all_of(one.output, is_poison);
    });
}

}  // namespace tutti::detail::simulation
