#include "train/checkpoint/plan.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

namespace {

[[noreturn]] void throw_other_model(const std::string& difference) {
    throw Error(Errc::mismatch, difference + "; is it the checkpoint of another model?");
}

void expect_type_and_shape(const Description& tensor, const Extents& shape, ElementType saved_type,
                           const Extents& saved_shape) {
    if (tensor.type == saved_type && shape == saved_shape) return;
    throw_other_model(fmt::format("{} is {}, but was saved as {}", quote(tensor.name),
                                  type_and_shape_text(tensor.type, shape),
                                  type_and_shape_text(saved_type, saved_shape)));
}

/// How many sets, or members with copies of their own, come before that of `rank`.
std::size_t position_of(const TensorTable& table, std::size_t index, int rank) {
    const Description& tensor = table[rank][index];
    const bool is_shared = tensor.distribution == Distribution::shared;
    std::size_t position = 0;
    for (int other = 0; other < (is_shared ? tensor.sharers.first : rank); ++other) {
        const Description& copy = table[other][index];
        if (copy.distribution == tensor.distribution && (!is_shared || copy.sharers.first == other)) ++position;
    }
    return position;
}

void plan_copy(const Tensor& tensor, const Manifest::Tensor& saved, std::size_t position, FileReads& reads) {
    const Description& wanted = tensor.description;
    const auto& copies = wanted.distribution == Distribution::own && !saved.own.empty() ? saved.own : saved.shared;
    if (copies.empty()) {
        throw_other_model(fmt::format("{} was saved {}, but is not added so", quote(wanted.name),
                                      saved.shards.empty() ? "as each member's own" : "in shards"));
    }
    const Manifest::Part& part = copies[position % copies.size()];
    expect_type_and_shape(wanted, wanted.shape, saved.type, part.shape);
    reads[part.file].push_back({&wanted, &part, 0, tensor.buffer});
}

void plan_shard(const Tensor& tensor, const Manifest::Tensor& saved, FileReads& reads) {
    const Description& wanted = tensor.description;
    if (saved.shards.empty()) throw_other_model(quote(wanted.name) + " is added in shards, but was not saved so");
    Extents whole = wanted.shape;
    whole[0] = wanted.total_rows;
    Extents saved_whole = saved.shards[0].shape;
    saved_whole[0] = 0;
    for (const Manifest::Part& part : saved.shards) saved_whole[0] += part.shape[0];
    expect_type_and_shape(wanted, whole, saved.type, saved_whole);

    std::size_t part_row = 0;
    for (const Manifest::Part& part : saved.shards) {
        const std::size_t begin = std::max(part_row, wanted.first_row);
        const std::size_t end = std::min(part_row + part.shape[0], wanted.first_row + wanted.shape[0]);
        if (begin < end) {
            const std::size_t width = tensor.buffer.count() / wanted.shape[0];
            const Buffer target = tensor.buffer.slice((begin - wanted.first_row) * width, (end - begin) * width);
            reads[part.file].push_back({&wanted, &part, (begin - part_row) * width * target.element_size(), target});
        }
        part_row += part.shape[0];
    }
}

/// Whether a copy after the first `taken` has any elements.
bool has_more_copies(const std::vector<Manifest::Part>& copies, std::size_t taken) {
    for (std::size_t position = taken; position < copies.size(); ++position) {
        if (byte_count(ElementType::uint8, copies[position].shape) > 0) return true;
    }
    return false;
}

}  // namespace

FileReads plan(const CheckpointCall& call, const TensorTable& table, const Manifest& manifest) {
    const int rank = call.set.rank();
    FileReads reads;
    for (std::size_t index = 0; index < call.tensors.size(); ++index) {
        const Tensor& tensor = call.tensors[index];
        const auto saved = manifest.tensors.find(tensor.description.name);
        if (saved == manifest.tensors.end()) {
            if (tensor.description.name.starts_with(trainer_prefix)) continue;
            throw_other_model(quote(tensor.description.name) + " was not saved");
        }
        if (tensor.description.distribution == Distribution::shard) {
            plan_shard(tensor, saved->second, reads);
        } else {
            plan_copy(tensor, saved->second, position_of(table, index, rank), reads);
        }
    }
    for (const auto& [name, saved] : manifest.tensors) {
        if (name.starts_with(trainer_prefix)) continue;
        if (std::ranges::binary_search(table[rank], name, {}, &Description::name)) continue;
        throw_other_model(quote(name) + " was saved, but is not added");
    }
    return reads;
}

std::vector<std::string> tensors_with_dropped_copies(const TensorTable& table, const Manifest& manifest) {
    std::vector<std::string> names;
    for (std::size_t index = 0; index < table[0].size(); ++index) {
        const auto found = manifest.tensors.find(table[0][index].name);
        if (found == manifest.tensors.end()) continue;
        const auto& [name, saved] = *found;
        std::size_t owners = 0;
        std::size_t sets = 0;
        for (int rank = 0; rank < std::ssize(table); ++rank) {
            const Description& tensor = table[rank][index];
            if (tensor.distribution == Distribution::own) ++owners;
            if (tensor.distribution == Distribution::shared && tensor.sharers.first == rank) ++sets;
        }
        const std::size_t shared_taken = saved.own.empty() ? std::max(sets, owners) : sets;
        if (has_more_copies(saved.own, owners) || has_more_copies(saved.shared, shared_taken)) names.push_back(name);
    }
    return names;
}

}  // namespace tutti::detail::checkpoint
