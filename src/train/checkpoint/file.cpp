#include "train/checkpoint/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/file_io.hpp"

namespace tutti::detail::checkpoint {

namespace {

/// For a `path` that could not be followed, with this `error`.
void refuse_if_link(const std::filesystem::path& path, std::error_code error) {
    std::error_code is_no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, is_no_link);
    if (is_no_link) return;
    throw_invalid("{} is a broken link to {} ({}); point it at a checkpoint, or remove it to start afresh",
                  quote(path.native()), quote(target.native()), error.message());
}

}  // namespace

File::File(const std::filesystem::path& path, Descriptor descriptor)
    : name_(path.filename()), descriptor_(std::move(descriptor)) {}

File File::create(const std::filesystem::path& path) {
    const std::string action = "create " + quote(path.filename().native());
    return {path, Descriptor(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), action))};
}

std::optional<File> File::open(const std::filesystem::path& path) {
    const std::string action = "open " + quote(path.filename().native());
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe would block
    if (descriptor < 0 && errno == ENOENT) {
        refuse_if_link(path, std::make_error_code(std::errc::no_such_file_or_directory));
        return std::nullopt;
    }
    File file(path, Descriptor(checked(descriptor, action)));
    struct stat status{};
    checked(::fstat(descriptor, &status), action);
    if (!S_ISREG(status.st_mode)) throw_damaged(file.name_, "it is not a regular file");
    file.size_ = static_cast<std::size_t>(status.st_size);
    return file;
}

void File::read(std::size_t offset, std::span<std::byte> bytes) const {
    const std::string action = "read " + quote(name_);
    for (std::size_t done = 0; done < bytes.size();) {
        const auto position = static_cast<off_t>(offset + done);
        const ssize_t count = checked(::pread(descriptor_.get(), &bytes[done], bytes.size() - done, position), action);
        if (count == 0) throw_damaged(name_, "it ends too soon");
        done += static_cast<std::size_t>(count);
    }
}

std::string File::read_text(std::size_t offset, std::size_t size) const {
    std::string text(size, '\0');
    read(offset, std::as_writable_bytes(std::span(text)));
    return text;
}

void File::append(std::span<const std::byte> bytes) {
    const std::string action = "write " + quote(name_);
    errno = write_all(descriptor_.get(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    if (errno != 0) throw_errno(action);
}

void File::flush() {
    const std::string action = "write " + quote(name_);
    checked(::fsync(descriptor_.get()), action);
}

std::optional<std::filesystem::path> find_folder(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::path walked;
    for (const std::filesystem::path& part : folder) {
        const std::filesystem::file_status status = std::filesystem::status(walked /= part, error);
        if (is_directory(status)) continue;
        if (exists(status)) throw_invalid("{} is a file, not a folder", quote(walked.native()));
        if (error != std::errc::permission_denied) refuse_if_link(walked, error);
        if (status.type() == std::filesystem::file_type::not_found) return std::nullopt;
        break;
    }
    std::filesystem::path found = std::filesystem::canonical(folder, error);
    if (error) throw Error(Errc::system, fmt::format("cannot reach {}: {}", quote(walked.native()), error.message()));
    return found;
}

void flush_folder(const std::filesystem::path& folder) {
    const Descriptor descriptor(checked(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the folder"));
    // EINVAL: this file system has no such operation.
    if (::fsync(descriptor.get()) < 0 && errno != EINVAL) throw_errno("flush the folder");
}

void throw_damaged(std::string_view file, std::string_view damage) {
    throw_invalid("{} is damaged: {}; restore the folder from a copy", quote(file), damage);
}

}  // namespace tutti::detail::checkpoint
