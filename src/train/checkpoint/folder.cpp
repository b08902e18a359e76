#include "train/checkpoint/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <functional>
#include <set>
#include <system_error>
#include <utility>

#include "base/folder_names.hpp"
#include "base/text.hpp"
#include "train/checkpoint/names.hpp"

namespace tutti::detail::checkpoint {

namespace {

namespace fs = std::filesystem;

struct SavedFile {
    std::string name;
    std::string stem;
};

/// The files that saves have made, or as many of them as can be listed.
std::vector<SavedFile> saved_files(const fs::path& folder) {
    std::vector<SavedFile> files;
    for (const std::string& name : names_in_folder(folder.c_str())) {
        if (const std::optional<std::string> stem = stem_of(name)) files.push_back({name, *stem});
    }
    return files;
}

/// What cannot be removed now is left to a later save.
void remove_saved_files(const fs::path& folder, const std::function<bool(const std::string&)>& is_unwanted) {
    std::set<std::string> drafts;
    std::set<std::string> needed_drafts;
    for (const auto& [name, stem] : saved_files(folder)) {
        if (!is_unwanted(name)) continue;
        if (name == draft_name(stem)) {
            drafts.insert(name);
        } else if (::unlink((folder / name).c_str()) < 0) {
            needed_drafts.insert(draft_name(stem));
        }
    }
    for (const std::string& name : drafts) {
        if (!needed_drafts.contains(name)) ::unlink((folder / name).c_str());
    }
}

/// Their stems. Only the first member's file counts: every save of tensors has one, and another member may still make
/// its own after the first has given the save up.
std::vector<std::string> finished_saves(const fs::path& folder) {
    std::vector<std::string> stems;
    for (const auto& [name, stem] : saved_files(folder)) {
        if (name != data_file_name(stem, 0)) continue;
        // In this order, since another job may be discarding that save.
        if (!fs::exists(folder / draft_name(stem)) && fs::exists(folder / name)) stems.push_back(stem);
    }
    return stems;
}

std::optional<std::string> read_manifest_text(const fs::path& folder) {
    std::optional<File> file = File::open(folder / manifest_name);
    if (!file) {
        const std::vector<std::string> stems = finished_saves(folder);
        if (stems.empty()) return std::nullopt;
        file = File::open(folder / manifest_name);  // the folder's first save may have finished just now
        if (!file) {
            throw_invalid(
                "{} is missing, although {} is from a save that finished; restore the folder from "
                "a copy, or remove it to start afresh",
                quote(manifest_name), quote(data_file_name(stems[0], 0)));
        }
    }
    if (file->size() > max_manifest_bytes) throw_damaged(manifest_name, "it is far too large");
    return file->read_text(0, file->size());
}

/// Gives its path without links.
fs::path make_durable_folder(const fs::path& folder) {
    if (const std::optional<fs::path> found = find_folder(folder)) return *found;
    const fs::path parent = make_durable_folder(folder.has_parent_path() ? folder.parent_path() : ".");
    std::error_code error;
    fs::create_directory(folder, error);
    if (error) throw Error(Errc::system, fmt::format("cannot make {}: {}", quote(folder.native()), error.message()));
    flush_folder(parent);
    return fs::canonical(folder);
}

}  // namespace

std::optional<FoundManifest> find_manifest(const fs::path& folder) {
    std::optional<fs::path> found = find_folder(folder);
    while (found) {
        if (std::optional<std::string> text = read_manifest_text(*found))
            return FoundManifest{*found, std::move(*text)};
        // A link may have been pointed elsewhere, and its old folder emptied.
        const std::optional<fs::path> searched = std::exchange(found, find_folder(folder));
        if (found == searched) break;
    }
    return std::nullopt;
}

void expect_draft(const fs::path& folder, std::string_view stem) {
    if (File::open(folder / draft_name(stem))) return;
    throw_invalid("the first member's files are not there; {}", shared_folder_advice);
}

Draft::Draft(const fs::path& folder, std::int64_t step) : folder_(make_durable_folder(folder)), stem_(new_stem(step)) {
    lock_ = Descriptor(checked(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the folder"));
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        throw_invalid("another save is using the folder; give each checkpoint its own");
    inspect_and_clear_leftovers();
    manifest_file_ = File::create(folder_ / draft_name(stem_));
    flush_folder(folder_);
}

Draft::~Draft() { ::flock(lock_.get(), LOCK_UN); }  // closing is not enough once a child has been forked

void Draft::inspect_and_clear_leftovers() {
    std::set<std::string> live;
    try {
        if (const std::optional<std::string> text = read_manifest_text(folder_)) {
            const Manifest manifest = decode_manifest(*text);
            for (const Manifest::File& file : manifest.files) live.insert(file.name);
            old_checkpoint_ = OldCheckpoint{{identity_of(manifest)}, *text, {}};
        }
    } catch (const Error& error) {
        if (error.code() == Errc::mismatch) throw;  // a newer format is not ours to replace
        old_checkpoint_ = OldCheckpoint{finished_saves(folder_), {}, error.what()};
        return;  // somebody may still rescue any of the files
    }
    flush_folder(folder_);  // the manifest may be that of a save which was killed before it was durable
    remove_saved_files(folder_, [&](const std::string& name) { return !live.contains(name); });
}

void Draft::commit(const Manifest& manifest) {
    for (const Manifest::File& file : manifest.files) {
        const std::optional<File> found = File::open(folder_ / file.name);
        if (found && found->size() == file.bytes) continue;
        throw_invalid("{} has not arrived; {}", quote(file.name), shared_folder_advice);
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
