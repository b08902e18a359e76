#include <tutti/detail/device.hpp>

#include <algorithm>
#include <chrono>
#include <exception>
#include <map>
#include <set>

#include "base/deadline.hpp"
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

/// Open files stay readable when another job's save removes them. More than these are opened as they are needed.
constexpr std::size_t max_open_files = 128;

/// How often members look again when they find different manifests, of which none seems to change: a link may have
/// been pointed elsewhere and back.
constexpr int max_disagreements = 10;

File open_listed(const std::filesystem::path& folder, const Manifest::File& listed) {
    std::optional<File> file = File::open(folder / listed.name);
    if (!file) throw_invalid("{} is missing; {}", quote(listed.name), shared_folder_advice);
    if (file->size() != listed.bytes)
        throw_damaged(listed.name, fmt::format("it has {} bytes instead of {}", file->size(), listed.bytes));
    return std::move(*file);
}

void verify(const File& file, const Manifest::File& listed, std::vector<FileRead>& reads) {
    const std::string header = read_header(file, listed.name);
    if (checksum_of(header) != listed.header_checksum) throw_damaged(listed.name, "its header's checksum is wrong");
    const ByteRanges ranges = decode_header(header, file.size(), listed.name);

    std::vector<std::byte> piece;
    for (FileRead& read : reads) {
        const Description& tensor = *read.tensor;
        const auto found = ranges.find(tensor.name);
        if (found == ranges.end()) throw_damaged(listed.name, "it lacks " + quote(tensor.name));
        const ByteRange& range = found->second;
        if (range.dtype != dtype_of(tensor.type) || range.shape != read.part->shape ||
            range.bytes != byte_count(tensor.type, range.shape)) {
            throw_damaged(listed.name, quote(tensor.name) + " is not as the manifest says");
        }
        Checksum checksum;
        for (std::size_t done = 0; done < range.bytes; done += piece_bytes) {
            piece.resize(std::min(piece_bytes, range.bytes - done));
            file.read(range.offset + done, piece);
            checksum.add(piece);
        }
        if (checksum.finish() != read.part->checksum)
            throw_damaged(listed.name, fmt::format("the checksum of {} is wrong", quote(tensor.name)));
        read.part_offset = range.offset;
    }
}

void fill(const File& file, const std::vector<FileRead>& reads) {
    std::vector<std::byte> piece;
    for (const FileRead& read : reads) {
        const Buffer& target = read.target;
        const std::size_t stride = std::max<std::size_t>(piece_bytes / target.element_size(), 1);
        for (std::size_t done = 0; done < target.count(); done += stride) {
            const std::size_t count = std::min(stride, target.count() - done);
            piece.resize(count * target.element_size());
            file.read(read.part_offset + read.skipped_bytes + done * target.element_size(), piece);
            device_memory::copy(piece, target.slice(done, count));
        }
    }
}

/// Empty if there is no manifest.
std::string manifest_checksum(const std::optional<FoundManifest>& found) {
    return found ? checksum_of(found->text) : "";
}

/// One try at loading whatever checkpoint the folder has when the try begins.
class LoadAttempt {
public:
    LoadAttempt(const CheckpointCall& call, const TensorTable& table) : call_(call), table_(table) {}

    /// A collective.
    Task<std::optional<std::int64_t>> run() {
        co_await run_together(call_, [this] { open(); });
        const auto checksums = co_await call_.set.allgather_value(checksum_, {.name = "checkpoint"});
        expect_one_manifest(checksums);
        if (folder_.empty()) co_return std::nullopt;

        co_await run_together(call_, [this] {
            for (auto& entry : reads_) {
                with_file(entry.first,
                          [&](const File& file) { verify(file, manifest_.files[entry.first], entry.second); });
            }
        });
        has_filled_ = true;
        co_await run_together(call_, [this] { fill_all(); });
        call_.known->insert(identity_of(manifest_));
        if (call_.set.rank() == 0) {
            log_dropped_copies();
            log_missing_state();
        }
        co_return manifest_.step;
    }

    /// A collective. Whether some member finds another manifest than `run` did, or finds it in another place.
    Task<bool> is_outdated() const {
        bool has_changed = false;
        co_await run_together(call_, [&] {
            try {
                const std::optional<FoundManifest> found = find_manifest(call_.folder);
                has_changed = manifest_checksum(found) != checksum_ || (found && found->folder != folder_);
            } catch (const std::exception&) {
                has_changed = checksum_.has_value();
            }
        });
        co_return co_await call_.set.any(has_changed, {.name = "checkpoint"});
    }

    bool members_disagree() const noexcept { return members_disagree_; }
    bool has_filled() const noexcept { return has_filled_; }

private:
    void open() {
        const std::optional<FoundManifest> found = find_manifest(call_.folder);
        checksum_ = manifest_checksum(found);
        if (!found) return;
        folder_ = found->folder;
        manifest_ = decode_manifest(found->text);
        reads_ = plan(call_, table_, manifest_);
        for (const auto& [index, list] : reads_) {
            if (open_files_.size() == max_open_files) break;
            open_files_.emplace(index, open_listed(folder_, manifest_.files[index]));
        }
    }

    void with_file(std::size_t index, const std::function<void(const File&)>& use) const {
        const auto found = open_files_.find(index);
        if (found != open_files_.end()) return use(found->second);
        use(open_listed(folder_, manifest_.files[index]));
    }

    void fill_all() const try {
        for (const auto& entry : reads_) with_file(entry.first, [&](const File& file) { fill(file, entry.second); });
    } catch (const Error& error) {
        throw Error(error.code(), fmt::format("{} (the tensors are partly loaded)", error.what()));
    }

    void expect_one_manifest(const std::vector<std::optional<std::string>>& checksums) {
        for (int rank = 1; rank < call_.set.size(); ++rank) {
            if (checksums[rank] == checksums[0]) continue;
            members_disagree_ = true;
            call_.fail(Errc::invalid_argument,
                       fmt::format("ranks {} and {} do not find the same checkpoint; {}", call_.set.members()[0],
                                   call_.set.members()[rank], shared_folder_advice),
                       {0, rank});
        }
    }

    void log_dropped_copies() const {
        const std::vector<std::string_view> names = tensors_with_dropped_copies(table_, manifest_);
        if (names.empty()) return;
        log_warning_and_flush(
            fmt::format("the checkpoint in {}, which {} ranks saved and {} load, has more copies of {} than "
                        "there are members or sets to take them; the last copies are dropped",
                        quote(call_.folder.native()), manifest_.ranks, table_.size(), names_text(names)));
    }

    /// After its prefix, the name of a trainer's tensor says in words what it is part of, up to the next slash.
    void log_missing_state() const {
        std::set<std::string_view> parts;
        for (const Tensor& tensor : call_.tensors) {
            if (manifest_.tensors.contains(tensor.description.name)) continue;
            const std::string_view name = std::string_view(tensor.description.name).substr(trainer_prefix.size());
            parts.insert(name.substr(0, name.find('/')));
        }
        if (parts.empty()) return;
        log_warning_and_flush(fmt::format("the checkpoint in {} lacks {}, for which this run keeps what it has",
                                          quote(call_.folder.native()), fmt::join(parts, " and ")));
    }

    const CheckpointCall& call_;
    const TensorTable& table_;
    std::optional<std::string> checksum_;  // nothing if looking for the manifest failed
    std::filesystem::path folder_;         // empty if there is no checkpoint
    Manifest manifest_;
    FileReads reads_;
    std::map<std::size_t, File> open_files_;
    bool members_disagree_ = false;
    bool has_filled_ = false;
};

/// Another job's save makes an attempt fail, if it comes between two members' reads of the manifest or removes a file
/// too soon. So an error counts only if the folder is still as the attempt found it.
Task<> load_blocking(const CheckpointCall& call, const train::detail::MemberReport& report,
                     std::optional<std::int64_t>& step) {
    const TensorTable table = co_await gather_tensor_table(call, report);
    const tutti::detail::Deadline deadline(call.set.timeout());
    std::exception_ptr error;
    bool is_partly_loaded = false;
    for (int disagreements = 0; disagreements < max_disagreements;) {
        LoadAttempt attempt(call, table);
        try {
            step = co_await attempt.run();
            if (!step && error) break;  // a checkpoint that has vanished is no fresh start
            co_return;
        } catch (const Error&) {
            if (is_handling_out_of_memory() || call.set.failed()) throw;
            if (!is_partly_loaded) error = std::current_exception();
            is_partly_loaded |= attempt.has_filled();
        }
        const bool is_outdated = co_await attempt.is_outdated();
        if (!is_outdated && !attempt.members_disagree()) break;
        disagreements = is_outdated ? 0 : disagreements + 1;

        const bool is_late = co_await call.set.any(deadline.has_passed(), {.name = "checkpoint"});
        if (is_late && is_outdated && !is_partly_loaded)
            call.fail(Errc::timeout, "another job keeps replacing it before it can be read; load a copy of it", {});
        if (is_late) break;
    }
    std::rethrow_exception(error);
}

}  // namespace

Task<std::optional<std::int64_t>> load(CheckpointCall call, std::shared_ptr<BackgroundSave> background) {
    std::optional<std::int64_t> step;
    try {
        co_await finish_together(call.set, background);
        const train::detail::MemberReport report = report_on_call(call);
        co_await train::detail::run_on_own_thread(call.set, load_blocking(call, report, step));
    } catch (...) {
        train::detail::rethrow_for(call.set);
    }
    co_return step;
}

}  // namespace tutti::detail::checkpoint
