#include <tutti/cuda.hpp>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"
#include "train/checkpoint/folder.hpp"
#include "train/checkpoint/operations.hpp"
#include "train/checkpoint/safetensors.hpp"

namespace tutti::detail::checkpoint {

namespace {

/// Some bytes of a saved part, and where they go.
struct Transfer {
    const Description* tensor;
    const Manifest::Part* part;
    std::size_t skipped_bytes;
    Buffer target;
    std::size_t part_offset = 0;  ///< In the file. Known once it is verified.
};

/// By the index of the file.
using Transfers = std::map<std::size_t, std::vector<Transfer>>;

[[noreturn]] void throw_other_model(const std::string& difference) {
    throw Error(Errc::mismatch, difference + "; is it the checkpoint of another model?");
}

void expect_form(const Description& tensor, const Extents& shape, ElementType saved_type, const Extents& saved_shape) {
    if (tensor.type == saved_type && shape == saved_shape) return;
    throw_other_model(fmt::format("{} is {}, but was saved as {}", quote(tensor.name), form_text(tensor.type, shape),
                                  form_text(saved_type, saved_shape)));
}

/// How many sets, or members with copies of their own, come before that of `rank`.
std::size_t position_of(const Census& census, std::size_t index, int rank) {
    const Description& tensor = census[rank][index];
    const bool is_shared = tensor.holding == Holding::shared;
    std::size_t position = 0;
    for (int other = 0; other < (is_shared ? tensor.sharers.first : rank); ++other) {
        const Description& copy = census[other][index];
        if (copy.holding == tensor.holding && (!is_shared || copy.sharers.first == other)) ++position;
    }
    return position;
}

void plan_copy(const Tensor& tensor, const Manifest::Tensor& saved, std::size_t position, Transfers& transfers) {
    const Description& wanted = tensor.description;
    const auto& copies = wanted.holding == Holding::own && !saved.own.empty() ? saved.own : saved.shared;
    if (copies.empty()) {
        throw_other_model(fmt::format("{} was saved {}, but is not added so", quote(wanted.name),
                                      saved.shards.empty() ? "as each member's own" : "in shards"));
    }
    const Manifest::Part& part = copies[position % copies.size()];
    expect_form(wanted, wanted.shape, saved.type, part.shape);
    transfers[part.file].push_back({&wanted, &part, 0, tensor.buffer});
}

void plan_shard(const Tensor& tensor, const Manifest::Tensor& saved, Transfers& transfers) {
    const Description& wanted = tensor.description;
    if (saved.shards.empty()) throw_other_model(quote(wanted.name) + " is added in shards, but was not saved so");
    Extents whole = wanted.shape;
    whole[0] = wanted.total_rows;
    Extents saved_whole = saved.shards[0].shape;
    saved_whole[0] = 0;
    for (const Manifest::Part& part : saved.shards) saved_whole[0] += part.shape[0];
    expect_form(wanted, whole, saved.type, saved_whole);

    std::size_t part_row = 0;
    for (const Manifest::Part& part : saved.shards) {
        const std::size_t begin = std::max(part_row, wanted.first_row);
        const std::size_t end = std::min(part_row + part.shape[0], wanted.first_row + wanted.shape[0]);
        if (begin < end) {
            const std::size_t width = tensor.buffer.count() / wanted.shape[0];
            const Buffer target = tensor.buffer.slice((begin - wanted.first_row) * width, (end - begin) * width);
            transfers[part.file].push_back(
                {&wanted, &part, (begin - part_row) * width * target.element_size(), target});
        }
        part_row += part.shape[0];
    }
}

Transfers plan(const Request& request, const Census& census, const Manifest& manifest) {
    const int rank = request.set.rank();
    Transfers transfers;
    for (std::size_t index = 0; index < request.tensors.size(); ++index) {
        const Tensor& tensor = request.tensors[index];
        const auto saved = manifest.tensors.find(tensor.description.name);
        if (saved == manifest.tensors.end()) throw_other_model(quote(tensor.description.name) + " was not saved");
        if (tensor.description.holding == Holding::shard) {
            plan_shard(tensor, saved->second, transfers);
        } else {
            plan_copy(tensor, saved->second, position_of(census, index, rank), transfers);
        }
    }
    for (const auto& [name, saved] : manifest.tensors) {
        if (std::ranges::binary_search(census[rank], name, {}, &Description::name)) continue;
        throw_other_model(quote(name) + " was saved, but is not added");
    }
    return transfers;
}

File open_listed(const std::filesystem::path& folder, const Manifest::File& listed) {
    std::optional<File> file = File::open(folder / listed.name);
    if (!file) {
        throw Error(Errc::invalid_argument, fmt::format("{} is missing; {}", quote(listed.name), shared_folder_advice));
    }
    if (file->size() != listed.bytes) {
        throw_damaged(listed.name, fmt::format("it has {} bytes instead of {}", file->size(), listed.bytes));
    }
    return std::move(*file);
}

void verify(const std::filesystem::path& folder, const Manifest::File& listed, std::vector<Transfer>& transfers) {
    const File file = open_listed(folder, listed);
    const std::string header = read_header(file, listed.name);
    if (checksum_of(header) != listed.header_checksum) throw_damaged(listed.name, "its header's checksum is wrong");
    const Placements placements = decode_header(header, file.size(), listed.name);

    std::vector<std::byte> piece;
    for (Transfer& transfer : transfers) {
        const Description& tensor = *transfer.tensor;
        const auto found = placements.find(tensor.name);
        if (found == placements.end()) throw_damaged(listed.name, "it lacks " + quote(tensor.name));
        const Placement& placement = found->second;
        if (placement.dtype != dtype_of(tensor.type) || placement.shape != transfer.part->shape ||
            placement.bytes != byte_count(tensor.type, placement.shape)) {
            throw_damaged(listed.name, quote(tensor.name) + " is not as the manifest says");
        }
        Checksum checksum;
        for (std::size_t done = 0; done < placement.bytes; done += piece_bytes) {
            piece.resize(std::min(piece_bytes, placement.bytes - done));
            file.read(placement.offset + done, piece);
            checksum.add(piece);
        }
        if (checksum.finish() != transfer.part->checksum) {
            throw_damaged(listed.name, fmt::format("the checksum of {} is wrong", quote(tensor.name)));
        }
        transfer.part_offset = placement.offset;
    }
}

void fill(const std::filesystem::path& folder, const Manifest::File& listed,
          const std::vector<Transfer>& transfers) try {
    const File file = open_listed(folder, listed);
    std::vector<std::byte> piece;
    for (const Transfer& transfer : transfers) {
        const Buffer& target = transfer.target;
        const std::size_t stride = std::max<std::size_t>(piece_bytes / target.element_size(), 1);
        for (std::size_t done = 0; done < target.count(); done += stride) {
            const std::size_t count = std::min(stride, target.count() - done);
            piece.resize(count * target.element_size());
            file.read(transfer.part_offset + transfer.skipped_bytes + done * target.element_size(), piece);
            cuda::copy(piece, target.slice(done, count));
        }
    }
} catch (const Error& error) {
    throw Error(error.code(), fmt::format("{} (the tensors are partly loaded)", error.what()));
}

void expect_one_manifest(const Request& request, const std::vector<std::string>& checksums) {
    for (int rank = 1; rank < request.set.size(); ++rank) {
        if (checksums[rank] == checksums[0]) continue;
        request.fail(Errc::invalid_argument,
                     fmt::format("ranks {} and {} do not find the same checkpoint; {}", request.set.members()[0],
                                 request.set.members()[rank], shared_folder_advice),
                     {0, rank});
    }
}

}  // namespace

Task<std::optional<std::int64_t>> load(Request request) {
    const Census census = co_await take_census(request);
    Manifest manifest;
    std::string checksum;  // empty if there is no manifest
    co_await attempt(request, [&] {
        const std::optional<std::string> text = read_manifest_text(request.folder);
        if (!text) return;
        manifest = decode_manifest(*text);
        checksum = checksum_of(*text);
    });
    const std::vector<std::string> checksums = co_await request.set.allgather_value(checksum, {.name = "checkpoint"});
    expect_one_manifest(request, checksums);
    if (checksum.empty()) co_return std::nullopt;

    Transfers transfers;
    co_await attempt(request, [&] {
        transfers = plan(request, census, manifest);
        for (auto& [file, list] : transfers) verify(request.folder, manifest.files[file], list);
    });
    co_await attempt(request, [&] {
        for (const auto& [file, list] : transfers) fill(request.folder, manifest.files[file], list);
    });
    co_return manifest.step;
}

}  // namespace tutti::detail::checkpoint
