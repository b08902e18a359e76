// How one checkpoint takes the place of another. The files of a save share a stem that no other save has, so nothing is
// overwritten, and renaming the manifest is the one moment at which the folder's checkpoint changes.
//
// A save's draft of the manifest is made before its data files, and removed after them. So data files without a draft
// are those of a save that finished.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "train/checkpoint/file.hpp"
#include "train/checkpoint/manifest.hpp"

namespace tutti::detail::checkpoint {

inline constexpr std::string_view shared_folder_advice =
    "all members must name the same folder, on a file system that all of them see";

struct FoundManifest {
    std::filesystem::path folder;  ///< Without links, so it stays the same if one is pointed elsewhere.
    std::string text;
};

/// Gives nothing if no save has finished in `folder`. Throws if the path is broken or the manifest is lost.
std::optional<FoundManifest> find_manifest(const std::filesystem::path& folder);

/// Throws unless this process sees the save that the first member has begun.
void expect_draft(const std::filesystem::path& folder, std::string_view stem);

/// The checkpoint that a save would replace.
struct OldCheckpoint {
    std::vector<std::string> identities;  ///< One, or if it is damaged, those of all finished saves that left files.
    std::string manifest_text;            ///< Empty if it is damaged.
    std::string damage;
};

void tutti_serialize(auto& archive, OldCheckpoint& value) {
    archive(value.identities, value.manifest_text, value.damage);
}

/// A save in progress, on the first member. Where the file system has locks, it keeps other saves out of the folder.
class Draft {
public:
    /// Makes the folder, and clears what unfinished saves have left there.
    Draft(const std::filesystem::path& folder, std::int64_t step);
    Draft(const Draft&) = delete;
    ~Draft();

    const std::string& stem() const noexcept { return stem_; }
    const std::optional<OldCheckpoint>& old_checkpoint() const noexcept { return old_checkpoint_; }

    /// Makes `manifest`, whose files are durable, the folder's checkpoint, and removes the older one.
    void commit(const Manifest& manifest);

    /// Removes this save's files, unless they have become the checkpoint.
    void discard() const;

private:
    void inspect_and_clear_leftovers();

    std::filesystem::path folder_;
    std::string stem_;
    Descriptor lock_;
    std::optional<OldCheckpoint> old_checkpoint_;
    std::optional<File> manifest_file_;
    bool may_be_committed_ = false;
};

}  // namespace tutti::detail::checkpoint
