// How one checkpoint takes the place of another. The files of a save share a stem that no other save has, so nothing is
// overwritten, and renaming the manifest is the one moment at which the folder's checkpoint changes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "train/checkpoint/file.hpp"
#include "train/checkpoint/manifest.hpp"

namespace tutti::detail::checkpoint {

inline constexpr std::string_view shared_folder_advice =
    "all members must name the same folder, on a file system that all of them see";

std::optional<std::string> read_manifest_text(const std::filesystem::path& folder);

std::string data_file_name(std::string_view stem, std::size_t rank);

/// Throws unless this process sees the save that the first member has begun.
void expect_draft(const std::filesystem::path& folder, std::string_view stem);

/// A save in progress, on the first member. Where the file system has locks, it keeps other saves out of the folder.
class Draft {
public:
    /// Makes the folder, and clears what unfinished saves have left there.
    Draft(std::filesystem::path folder, std::int64_t step);
    Draft(const Draft&) = delete;
    ~Draft();

    const std::string& stem() const noexcept { return stem_; }

    /// Makes `manifest`, whose files are durable, the folder's checkpoint, and removes the older one.
    void commit(const Manifest& manifest);

    /// Removes this save's files, unless they have become the checkpoint.
    void discard() const;

private:
    void clear_debris() const;

    std::filesystem::path folder_;
    std::string stem_;
    Descriptor lock_;
    std::optional<File> manifest_file_;
    bool may_be_committed_ = false;
};

}  // namespace tutti::detail::checkpoint
