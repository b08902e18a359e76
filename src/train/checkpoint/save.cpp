#include <tutti/detail/device.hpp>

#include <algorithm>
#include <exception>

#include "base/background.hpp"
#include "base/copy.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/text.hpp"
#include "train/checkpoint/checksum.hpp"
#include "train/checkpoint/folder.hpp"
#include "train/checkpoint/names.hpp"
#include "train/checkpoint/plan.hpp"
#include "train/checkpoint/safetensors.hpp"
#include "train/common/waiting.hpp"

namespace tutti::detail::checkpoint {

namespace {

/// What one member has written.
struct WrittenFile {
    std::size_t bytes = 0;  ///< Zero if it has no file.
    std::string header_checksum;
    std::vector<std::string> checksums;  ///< By the index of the tensor.
};

void tutti_serialize(auto& archive, WrittenFile& value) {
    archive(value.bytes, value.header_checksum, value.checksums);
}

bool is_written_by(const Description& tensor, int rank) {
    return tensor.distribution != Distribution::shared || tensor.sharers.first == rank;
}

/// Returns the checksum. Host memory passes through `piece` too, so that the checksum is of the very bytes written.
std::string append_tensor(File& file, const Buffer& buffer, std::vector<std::byte>& piece) {
    Checksum checksum;
    const std::size_t stride = std::max<std::size_t>(piece_bytes / buffer.element_size(), 1);
    for (std::size_t done = 0; done < buffer.count(); done += stride) {
        const Buffer source = buffer.slice(done, std::min(stride, buffer.count() - done));
        piece.resize(source.count() * source.element_size());
        device_memory::copy(source, piece);
        checksum.add(piece);
        file.append(piece);
    }
    return checksum.finish();
}

WrittenFile write_own_file(const CheckpointCall& call, const std::string& stem) {
    expect_draft(call.folder, stem);
    const int rank = call.set.rank();
    std::vector<const Tensor*> written;
    for (const std::size_t size : {8, 4, 2, 1}) {  // widest first, so that each is aligned for readers that map files
        for (const Tensor& tensor : call.tensors) {
            const Description& description = tensor.description;
            if (size_of(description.type) == size && is_written_by(description, rank)) written.push_back(&tensor);
        }
    }
    if (written.empty()) return {};

    const std::string header = encode_header(written);
    WrittenFile written_file{header.size(), checksum_of(header), std::vector<std::string>(call.tensors.size())};
    File file = File::create(call.folder / data_file_name(stem, rank));
    file.append(header);
    std::vector<std::byte> piece;
    for (const Tensor* tensor : written) {
        const auto index = static_cast<std::size_t>(tensor - call.tensors.data());
        const Buffer source = call.snapshot != nullptr ? Buffer((*call.snapshot)[index]) : tensor->buffer;
        written_file.checksums[index] = append_tensor(file, source, piece);
        written_file.bytes += bytes_of(*tensor);
    }
    file.flush();
    flush_folder(call.folder);
    return written_file;
}

Manifest make_manifest(std::int64_t step, const std::string& stem, const TensorTable& table,
                       const std::vector<WrittenFile>& written_files) {
    Manifest manifest;
    manifest.step = step;
    manifest.ranks = table.size();
    std::vector<std::size_t> file_of_rank;
    for (std::size_t rank = 0; rank < written_files.size(); ++rank) {
        file_of_rank.push_back(manifest.files.size());
        const WrittenFile& written_file = written_files[rank];
        if (written_file.bytes > 0)
            manifest.files.push_back({data_file_name(stem, rank), written_file.bytes, written_file.header_checksum});
    }
    for (std::size_t index = 0; index < table[0].size(); ++index) {
        Manifest::Tensor& saved = manifest.tensors[table[0][index].name];
        saved.type = table[0][index].type;
        for (const int rank : ranks_by_row(table, index)) {  // copies all begin at row 0, so they are in rank order
            const Description& tensor = table[rank][index];
            if (!is_written_by(tensor, rank)) continue;
            const Manifest::Part part{file_of_rank[rank], tensor.shape, written_files[rank].checksums[index]};
            switch (tensor.distribution) {
            case Distribution::shared: saved.shared.push_back(part); break;
            case Distribution::own: saved.own.push_back(part); break;
            case Distribution::shard: saved.shards.push_back(part); break;
            }
        }
    }
    return manifest;
}

/// Throws unless `old` could be an earlier checkpoint of this very model.
void expect_predecessor(const CheckpointCall& call, const TensorTable& table, std::int64_t step,
                        const OldCheckpoint& old) try {
    if (!old.damage.empty()) throw Error(Errc::invalid_argument, old.damage);
    Manifest manifest = decode_manifest(old.manifest_text);
    if (manifest.step > step)
        throw Error(Errc::mismatch, fmt::format("step {} would replace step {}", step, manifest.step));
    std::erase_if(manifest.tensors, [](const auto& entry) { return entry.first.starts_with(trainer_prefix); });
    plan(call, table, manifest);
} catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("the folder has a checkpoint that this run neither wrote nor loaded ({}); use "
                            "another folder, or save with {{.overwrite = true}} to replace it",
                            error.what()));
}

/// A collective. Throws on all members if the save would destroy what its run knows nothing of.
Task<> protect_old_checkpoint(const CheckpointCall& call, const TensorTable& table, const std::optional<Draft>& draft) {
    std::optional<OldCheckpoint> old;
    if (draft) old = draft->old_checkpoint();
    old = co_await call.set.broadcast_value(old, {.name = "checkpoint"});
    if (!old) co_return;

    const auto is_known = [&](const std::string& identity) { return call.known->contains(identity); };
    const bool knows = !old->identities.empty() && std::ranges::all_of(old->identities, is_known);
    const bool is_ours = co_await call.set.any(knows, {.name = "checkpoint"});
    if (!is_ours) co_await run_together(call, [&] { expect_predecessor(call, table, *call.step, *old); });
    if (draft && !old->damage.empty()) {
        log_warning_and_flush(
            fmt::format("this run's last checkpoint in {} has become unreadable, and is being replaced ({})",
                        quote(call.folder.native()), old->damage));
    }
}

/// Only the first member has a `draft`.
Task<> write_and_commit(const CheckpointCall& call, const TensorTable& table, std::optional<Draft>& draft) {
    if (!call.overwrites) co_await protect_old_checkpoint(call, table, draft);
    std::string stem;
    if (draft) stem = draft->stem();
    stem = co_await call.set.broadcast_value(stem, {.name = "checkpoint"});
    // Already here, since the first member may put the checkpoint in place and be lost before it can say so.
    call.known->insert(call.tensors.empty() ? identity_of_step(*call.step) : stem);
    WrittenFile written_file;
    co_await run_together(call, [&] { written_file = write_own_file(call, stem); });
    const std::vector<WrittenFile> written_files =
        co_await call.set.allgather_value(written_file, {.name = "checkpoint"});
    co_await run_together(call, [&] {
        if (draft) draft->commit(make_manifest(*call.step, stem, table, written_files));
        draft.reset();
    });
}

Task<> save_blocking(const CheckpointCall& call, const train::detail::MemberReport& report) {
    const TensorTable table = co_await gather_tensor_table(call, report);
    std::optional<Draft> draft;
    co_await run_together(call, [&] {
        if (call.set.rank() == 0) draft.emplace(call.folder, *call.step);
    });

    std::exception_ptr error;
    try {
        co_await write_and_commit(call, table, draft);
        co_return;
    } catch (const Error&) {
        if (is_handling_out_of_memory()) throw;
        error = std::current_exception();
    }
    try {
        // Together, so that no member goes on before the folder is as it was.
        co_await run_together(call, [&] {
            if (draft) draft->discard();
            draft.reset();
        });
    } catch (const Error&) {
        if (is_handling_out_of_memory()) throw;  // otherwise the first error says more
    }
    std::rethrow_exception(error);
}

void take_snapshot(const CheckpointCall& call, HostCopies& snapshot) {
    std::vector<std::size_t> sizes;
    for (const Tensor& tensor : call.tensors)
        sizes.push_back(is_written_by(tensor.description, call.set.rank()) ? bytes_of(tensor) : 0);
    snapshot.resize(sizes);
    for (std::size_t index = 0; index < sizes.size(); ++index) {
        const Buffer& buffer = call.tensors[index].buffer;
        if (sizes[index] == 0) continue;
        if (buffer.on_device()) {
            device_memory::copy(buffer, snapshot[index]);
        } else {  // past the caches, as one memcpy of all tensors would go, but not one of each
            stream_copy(snapshot[index].data(), static_cast<const std::byte*>(buffer.data()), sizes[index]);
        }
    }
}

void write_snapshot(const CheckpointCall& call, const train::detail::MemberReport& report) {
    try {
        train::detail::run_blocking(save_blocking(call, report));
    } catch (const Error& error) {
        if (is_handling_out_of_memory() || !call.set.failed()) train::detail::rethrow_for(call.set);
        if (std::string_view(error.what()).starts_with(call.title)) throw;
        throw Error(error.code(), fmt::format("{}: {}", call.title, error.what()), error.ranks());
    } catch (...) {
        train::detail::rethrow_for(call.set);
    }
}

/// All that is wrong with the call is reported by the background save, so that all members get the error alike.
Future<> start_saving(CheckpointCall call, BackgroundSave& save) {
    const ProcessSet set = call.set;
    call.snapshot = &save.snapshot;
    const train::detail::MemberReport report = report_on_call(call, [&] {
        call.folder = std::filesystem::absolute(call.folder);  // the program may change its working directory
        take_snapshot(call, save.snapshot);
    });
    try {
        return start_in_background(set, "tutti-io", [call = std::move(call), report, &save] {
            try {
                write_snapshot(call, report);
            } catch (...) {
                save.failure = current_own_exception();
                throw;
            }
        });
    } catch (const Error& error) {
        abort_for_shortage(Access::handle_of(set), error.what());  // the other members would wait for this one
        throw;
    }
}

}  // namespace

Task<> save_in_background(CheckpointCall call, std::shared_ptr<BackgroundSave> background) {
    try {
        co_await finish_together(call.set, background);
        background->outcome = start_saving(call, *background);
    } catch (...) {
        train::detail::rethrow_for(call.set);
    }
}

Task<> save(CheckpointCall call, std::shared_ptr<BackgroundSave> background) {
    try {
        co_await finish_together(call.set, background);
        const train::detail::MemberReport report = report_on_call(call);
        co_await train::detail::run_on_own_thread(call.set, save_blocking(call, report));
    } catch (...) {
        train::detail::rethrow_for(call.set);
    }
}

}  // namespace tutti::detail::checkpoint
