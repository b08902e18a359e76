#include "train/checkpoint/plan.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

namespace {

[[noreturn]] void throw_other_model(const std::string& difference) {
    throw Error(Errc::mismatch, difference + "; is it the checkpoint of another model or strategy?");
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

/// Of the tensor that `parts` make up, row after row.
Extents whole_shape(const std::vector<Manifest::Part>& parts) {
    Extents whole = parts[0].shape;
    whole[0] = 0;
    for (const Manifest::Part& part : parts) whole[0] += part.shape[0];
    return whole;
}

/// Of the tensor that `wanted` is, or is a shard of.
Extents whole_shape(const Description& wanted) {
    Extents whole = wanted.shape;
    if (wanted.distribution == Distribution::shard) whole[0] = wanted.total_rows;
    return whole;
}

/// Where only one of `tensor` and `saved` is in shards. Shards of one dimension fit any shape with as many elements.
void expect_same_elements(const Tensor& tensor, const Manifest::Tensor& saved, const Extents& saved_shape) {
    const Description& wanted = tensor.description;
    const Extents shape = whole_shape(wanted);
    if (wanted.type == saved.type && shape == saved_shape) return;
    const bool is_shard = wanted.distribution == Distribution::shard;
    const bool has_byte_extent = tensor.buffer.element_size() != size_of(wanted.type);  // see `describe_tensor`
    const bool is_flat = (is_shard ? shape : saved_shape).size() == (has_byte_extent ? 2 : 1);
    if (is_flat && wanted.type == saved.type && (!has_byte_extent || shape.back() == saved_shape.back()) &&
        byte_count(wanted.type, shape) == byte_count(saved.type, saved_shape))
        return;
    throw_other_model(fmt::format("{} is {} {}, but was saved as {} {}", quote(wanted.name),
                                  is_shard ? "in shards of" : "the whole of", type_and_shape_text(wanted.type, shape),
                                  is_shard ? "the whole of" : "shards of",
                                  type_and_shape_text(saved.type, saved_shape)));
}

/// `parts` make up one tensor, and `tensor` is all of that or a shard.
void plan_elements(const Tensor& tensor, const std::vector<Manifest::Part>& parts, FileReads& reads) {
    const Description& wanted = tensor.description;
    const Buffer& buffer = tensor.buffer;
    if (buffer.count() == 0) return;
    const std::size_t first = wanted.first_row * (buffer.count() / wanted.shape[0]);
    std::size_t part_begin = 0;
    for (const Manifest::Part& part : parts) {
        const std::size_t part_end = part_begin + byte_count(wanted.type, part.shape) / buffer.element_size();
        const std::size_t begin = std::max(part_begin, first);
        const std::size_t end = std::min(part_end, first + buffer.count());
        if (begin < end) {
            reads[part.file].push_back({&wanted, &part, (begin - part_begin) * buffer.element_size(),
                                        buffer.slice(begin - first, end - begin)});
        }
        part_begin = part_end;
    }
}

void plan_copy(const Tensor& tensor, const Manifest::Tensor& saved, std::size_t position, FileReads& reads) {
    const Description& wanted = tensor.description;
    if (!saved.shards.empty()) {
        expect_same_elements(tensor, saved, whole_shape(saved.shards));
        return plan_elements(tensor, saved.shards, reads);
    }
    const auto& copies = wanted.distribution == Distribution::own && !saved.own.empty() ? saved.own : saved.shared;
    if (copies.empty()) throw_other_model(quote(wanted.name) + " was saved as each member's own, but is not added so");
    const Manifest::Part& part = copies[position % copies.size()];
    expect_type_and_shape(wanted, wanted.shape, saved.type, part.shape);
    reads[part.file].push_back({&wanted, &part, 0, tensor.buffer});
}

void plan_shard(const Tensor& tensor, const Manifest::Tensor& saved, FileReads& reads) {
    const Description& wanted = tensor.description;
    if (!saved.shards.empty()) {
        expect_type_and_shape(wanted, whole_shape(wanted), saved.type, whole_shape(saved.shards));
        return plan_elements(tensor, saved.shards, reads);
    }
    if (!saved.own.empty() || saved.shared.size() != 1) {
        throw_other_model(
            fmt::format("{} is added in shards, but was saved {}", quote(wanted.name),
                        saved.own.empty() ? "with a copy for each of several sets" : "as each member's own"));
    }
    expect_same_elements(tensor, saved, saved.shared[0].shape);
    plan_elements(tensor, saved.shared, reads);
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

std::vector<std::string_view> tensors_with_dropped_copies(const TensorTable& table, const Manifest& manifest) {
    std::vector<std::string_view> names;
    for (std::size_t index = 0; index < table[0].size(); ++index) {
        const auto found = manifest.tensors.find(table[0][index].name);
        if (found == manifest.tensors.end()) continue;
        if (table[0][index].distribution == Distribution::shard) continue;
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
