#include "train/checkpoint/file.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"

namespace tutti::detail::checkpoint {

File::File(const std::filesystem::path& path, Descriptor descriptor)
    : name_(path.filename()), descriptor_(std::move(descriptor)) {}

File File::create(const std::filesystem::path& path) {
    const std::string action = "create " + quote(path.filename().native());
    return {path, Descriptor(checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), action))};
}

std::optional<File> File::open(const std::filesystem::path& path) {
    const std::string action = "open " + quote(path.filename().native());
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe would block
    if (descriptor < 0 && errno == ENOENT) return std::nullopt;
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
    while (!bytes.empty()) {
        const ssize_t count = checked(::write(descriptor_.get(), bytes.data(), bytes.size()), action);
        bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
}

void File::flush() {
    const std::string action = "write " + quote(name_);
    checked(::fsync(descriptor_.get()), action);
}

void flush_folder(const std::filesystem::path& folder) {
    const Descriptor descriptor(checked(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the folder"));
    // EINVAL: this file system has no such operation.
    if (::fsync(descriptor.get()) < 0 && errno != EINVAL) throw_errno("flush the folder");
}

void throw_damaged(std::string_view file, std::string_view fault) {
    throw Error(Errc::invalid_argument,
                fmt::format("{} is damaged: {}; restore the folder from a copy", quote(file), fault));
}

}  // namespace tutti::detail::checkpoint
