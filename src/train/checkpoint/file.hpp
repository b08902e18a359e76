#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "train/common/errors.hpp"

namespace tutti::detail::checkpoint {

using train::detail::throw_invalid;

/// A regular file, for use on the thread pool: its threads take no signals, so a limit on file sizes is an error and
/// not a SIGXFSZ. Each function throws an `Error` that names the file.
class File {
public:
    /// For writing. It must not exist.
    static File create(const std::filesystem::path& path);

    /// For reading. Gives nothing if it does not exist, but throws if it is a broken link.
    static std::optional<File> open(const std::filesystem::path& path);

    /// When it was opened.
    std::size_t size() const noexcept { return size_; }

    void read(std::size_t offset, std::span<std::byte> bytes) const;
    std::string read_text(std::size_t offset, std::size_t size) const;

    void append(std::span<const std::byte> bytes);
    void append(std::string_view text) { append(std::as_bytes(std::span(text))); }

    /// Makes the content durable, but not the name.
    void flush();

private:
    File(const std::filesystem::path& path, Descriptor descriptor);

    std::string name_;
    Descriptor descriptor_;
    std::size_t size_ = 0;
};

/// The path of `folder` without links, or nothing if it does not exist. Throws `Errc::invalid_argument` if it leads
/// through a broken link or a file.
std::optional<std::filesystem::path> find_folder(const std::filesystem::path& folder);

/// Makes the names in `folder` durable.
void flush_folder(const std::filesystem::path& folder);

/// Throws `Errc::invalid_argument`.
[[noreturn]] void throw_damaged(std::string_view file, std::string_view damage);

}  // namespace tutti::detail::checkpoint
