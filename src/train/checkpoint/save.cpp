#include <tutti/cuda.hpp>

#include <algorithm>
#include <exception>

#include "base/log.hpp"
#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"
#include "train/checkpoint/folder.hpp"
#include "train/checkpoint/names.hpp"
#include "train/checkpoint/operations.hpp"
#include "train/checkpoint/plan.hpp"
#include "train/checkpoint/safetensors.hpp"

namespace tutti::detail::checkpoint {

namespace {

/// What one member has written.
struct Receipt {
    std::size_t bytes = 0;  ///< Zero if it has no file.
    std::string header_checksum;
    std::vector<std::string> checksums;  ///< By the index of the tensor.
};

void tutti_serialize(auto& archive, Receipt& value) { archive(value.bytes, value.header_checksum, value.checksums); }

bool is_written_by(const Description& tensor, int rank) {
    return tensor.holding != Holding::shared || tensor.sharers.first == rank;
}

/// Returns the checksum. Host memory passes through `piece` too, so that the checksum is of the very bytes written.
std::string append_tensor(File& file, const Buffer& buffer, std::vector<std::byte>& piece) {
    Checksum checksum;
    const std::size_t stride = std::max<std::size_t>(piece_bytes / buffer.element_size(), 1);
    for (std::size_t done = 0; done < buffer.count(); done += stride) {
        const Buffer source = buffer.slice(done, std::min(stride, buffer.count() - done));
        piece.resize(source.count() * source.element_size());
        cuda::copy(source, piece);
        checksum.add(piece);
        file.append(piece);
    }
    return checksum.finish();
}

Receipt write_own_file(const Request& request, const std::string& stem) {
    expect_draft(request.folder, stem);
    const int rank = request.set.rank();
    std::vector<const Tensor*> written;
    for (const std::size_t size : {8, 4, 2, 1}) {  // widest first, so that each is aligned for readers that map files
        for (const Tensor& tensor : request.tensors) {
            const Description& description = tensor.description;
            if (size_of(description.type) == size && is_written_by(description, rank)) written.push_back(&tensor);
        }
    }
    if (written.empty()) return {};

    const std::string header = encode_header(written);
    Receipt receipt{header.size(), checksum_of(header), std::vector<std::string>(request.tensors.size())};
    File file = File::create(request.folder / data_file_name(stem, rank));
    file.append(header);
    std::vector<std::byte> piece;
    for (const Tensor* tensor : written) {
        receipt.checksums[tensor - request.tensors.data()] = append_tensor(file, tensor->buffer, piece);
        receipt.bytes += tensor->buffer.count() * tensor->buffer.element_size();
    }
    file.flush();
    flush_folder(request.folder);
    return receipt;
}

Manifest make_manifest(std::int64_t step, const std::string& stem, const Census& census,
                       const std::vector<Receipt>& receipts) {
    Manifest manifest;
    manifest.step = step;
    manifest.ranks = census.size();
    std::vector<std::size_t> file_of_rank;
    for (std::size_t rank = 0; rank < receipts.size(); ++rank) {
        file_of_rank.push_back(manifest.files.size());
        const Receipt& receipt = receipts[rank];
        if (receipt.bytes > 0)
            manifest.files.push_back({data_file_name(stem, rank), receipt.bytes, receipt.header_checksum});
    }
    for (std::size_t index = 0; index < census[0].size(); ++index) {
        Manifest::Tensor& saved = manifest.tensors[census[0][index].name];
        saved.type = census[0][index].type;
        for (const int rank : ranks_by_row(census, index)) {  // copies all begin at row 0, so they are in rank order
            const Description& tensor = census[rank][index];
            if (!is_written_by(tensor, rank)) continue;
            const Manifest::Part part{file_of_rank[rank], tensor.shape, receipts[rank].checksums[index]};
            switch (tensor.holding) {
            case Holding::shared: saved.shared.push_back(part); break;
            case Holding::own: saved.own.push_back(part); break;
            case Holding::shard: saved.shards.push_back(part); break;
            }
        }
    }
    return manifest;
}

/// Throws unless `old` could be an earlier checkpoint of this very model.
void expect_predecessor(const Request& request, const Census& census, std::int64_t step, const OldCheckpoint& old) try {
    if (!old.damage.empty()) throw Error(Errc::invalid_argument, old.damage);
    Manifest manifest = decode_manifest(old.manifest_text);
    if (manifest.step > step)
        throw Error(Errc::mismatch, fmt::format("step {} would replace step {}", step, manifest.step));
    std::erase_if(manifest.tensors, [](const auto& entry) { return entry.first.starts_with(trainer_prefix); });
    plan(request, census, manifest);
} catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("the folder has a checkpoint that this run neither wrote nor loaded ({}); use "
                            "another folder, or save with {{.overwrite = true}} to replace it",
                            error.what()));
}

/// A collective. Throws on all members if the save would destroy what its run knows nothing of.
Task<> protect_old_checkpoint(const Request& request, const Census& census, const std::optional<Draft>& draft) {
    std::optional<OldCheckpoint> old;
    if (draft) old = draft->old_checkpoint();
    old = co_await request.set.broadcast_value(old, {.name = "checkpoint"});
    if (!old) co_return;

    const auto is_known = [&](const std::string& identity) {
        return request.provenance->identities.contains(identity);
    };
    const bool knows = !old->identities.empty() && std::ranges::all_of(old->identities, is_known);
    const bool is_ours = co_await request.set.any(knows, {.name = "checkpoint"});
    if (!is_ours) co_await attempt(request, [&] { expect_predecessor(request, census, *request.step, *old); });
    if (draft && !old->damage.empty()) {
        log_warning(fmt::format("this run's last checkpoint in {} has become unreadable, and is being replaced ({})",
                                quote(request.folder.native()), old->damage));
    }
}

/// Only the first member has a `draft`.
Task<> write_and_commit(const Request& request, const Census& census, std::optional<Draft>& draft) {
    if (!request.overwrites) co_await protect_old_checkpoint(request, census, draft);
    std::string stem;
    if (draft) stem = draft->stem();
    stem = co_await request.set.broadcast_value(stem, {.name = "checkpoint"});
    // Already here, since the first member may put the checkpoint in place and be lost before it can say so.
    request.provenance->identities.insert(request.tensors.empty() ? identity_of_step(*request.step) : stem);
    Receipt receipt;
    co_await attempt(request, [&] { receipt = write_own_file(request, stem); });
    const std::vector<Receipt> receipts = co_await request.set.allgather_value(receipt, {.name = "checkpoint"});
    co_await attempt(request, [&] {
        if (draft) draft->commit(make_manifest(*request.step, stem, census, receipts));
        draft.reset();
    });
}

}  // namespace

Task<> save(Request request) {
    const Census census = co_await take_census(request);
    std::optional<Draft> draft;
    co_await attempt(request, [&] {
        if (request.set.rank() == 0) draft.emplace(request.folder, *request.step);
    });

    std::exception_ptr error;
    try {
        co_await write_and_commit(request, census, draft);
        co_return;
    } catch (const Error&) {
        error = std::current_exception();
    }
    try {
        // Together, so that no member goes on before the folder is as it was.
        co_await attempt(request, [&] {
            if (draft) draft->discard();
            draft.reset();
        });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error says more
    }
    std::rethrow_exception(error);
}

}  // namespace tutti::detail::checkpoint
