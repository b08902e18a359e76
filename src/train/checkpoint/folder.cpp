#include "train/checkpoint/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <functional>
#include <random>
#include <set>
#include <system_error>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

namespace {

namespace fs = std::filesystem;

constexpr std::size_t token_digits = 16;

std::string new_stem(std::int64_t step) {
    std::random_device random;
    return fmt::format("tutti-{:08x}{:08x}-step-{}.", random(), random(), step);
}

std::string draft_name(std::string_view stem) { return fmt::format("{}draft", stem); }

/// Whether some save could have given a file this name.
bool is_saved_name(std::string_view name) {
    const auto skip = [&](std::string_view text) {
        const bool found = name.starts_with(text);
        if (found) name.remove_prefix(text.size());
        return found;
    };
    const auto skip_all = [&](std::string_view letters) {
        const std::size_t count = std::min(name.find_first_not_of(letters), name.size());
        name.remove_prefix(count);
        return count;
    };
    if (!skip("tutti-") || skip_all("0123456789abcdef") != token_digits || !skip("-step-")) return false;
    skip("-");
    if (skip_all("0123456789") == 0) return false;
    return name == ".draft" || (skip(".rank-") && skip_all("0123456789") > 0 && name == ".safetensors");
}

/// What cannot be removed now is left to a later save.
void remove_saved_files(const fs::path& folder, const std::function<bool(const std::string&)>& is_unwanted) {
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
        const std::string name = entry->path().filename();
        if (is_saved_name(name) && is_unwanted(name)) ::unlink(entry->path().c_str());
    }
}

void make_durable_folder(const fs::path& folder) {
    std::error_code error;
    if (fs::is_directory(folder, error)) return;
    const fs::path parent = folder.has_parent_path() ? folder.parent_path() : ".";
    if (parent != folder) make_durable_folder(parent);
    fs::create_directory(folder, error);
    if (error) throw Error(Errc::system, fmt::format("cannot make {}: {}", quote(folder.native()), error.message()));
    flush_folder(parent);
}

}  // namespace

std::optional<std::string> read_manifest_text(const fs::path& folder) {
    const std::optional<File> file = File::open(folder / manifest_name);
    if (!file) return std::nullopt;
    if (file->size() > max_manifest_bytes) throw_damaged(manifest_name, "it is far too large");
    return file->read_text(0, file->size());
}

std::string data_file_name(std::string_view stem, std::size_t rank) {
    return fmt::format("{}rank-{}.safetensors", stem, rank);
}

void expect_draft(const fs::path& folder, std::string_view stem) {
    if (File::open(folder / draft_name(stem))) return;
    throw Error(Errc::invalid_argument,
                fmt::format("the first member's files are not there; {}", shared_folder_advice));
}

Draft::Draft(fs::path folder, std::int64_t step) : folder_(std::move(folder)), stem_(new_stem(step)) {
    make_durable_folder(folder_);
    lock_ = Descriptor(checked(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the folder"));
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        throw Error(Errc::invalid_argument, "another save is using the folder; give each checkpoint its own");
    }
    clear_debris();
    manifest_file_ = File::create(folder_ / draft_name(stem_));
}

Draft::~Draft() { ::flock(lock_.get(), LOCK_UN); }  // closing is not enough once a child has been forked

void Draft::clear_debris() const {
    std::set<std::string> live;
    try {
        if (const std::optional<std::string> text = read_manifest_text(folder_)) {
            for (const Manifest::File& file : decode_manifest(*text).files) live.insert(file.name);
        }
    } catch (const Error& error) {
        if (error.code() == Errc::mismatch) throw;  // a newer format is not ours to replace
        return;                                     // nothing tells debris from what somebody could still rescue
    }
    flush_folder(folder_);  // the manifest may be that of a save which was killed before it was durable
    remove_saved_files(folder_, [&](const std::string& name) { return !live.contains(name); });
}

void Draft::commit(const Manifest& manifest) {
    for (const Manifest::File& file : manifest.files) {
        const std::optional<File> found = File::open(folder_ / file.name);
        if (found && found->size() == file.bytes) continue;
        throw Error(Errc::invalid_argument,
                    fmt::format("{} has not arrived; {}", quote(file.name), shared_folder_advice));
    }
    manifest_file_->append(encode_manifest(manifest));
    manifest_file_->flush();
    manifest_file_.reset();
    flush_folder(folder_);

    const fs::path from = folder_ / draft_name(stem_);
    const fs::path to = folder_ / manifest_name;
    may_be_committed_ = true;  // over a network, even a rename that reports failure may have happened
    checked(std::rename(from.c_str(), to.c_str()), "replace the manifest");
    flush_folder(folder_);
    remove_saved_files(folder_, [&](const std::string& name) { return !name.starts_with(stem_); });
}

void Draft::discard() const {
    if (may_be_committed_) return;
    remove_saved_files(folder_, [&](const std::string& name) { return name.starts_with(stem_); });
}

}  // namespace tutti::detail::checkpoint
