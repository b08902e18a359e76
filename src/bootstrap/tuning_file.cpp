#include "bootstrap/tuning_file.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/descriptor.hpp"
#include "base/file_io.hpp"
#include "base/text.hpp"

namespace tutti::detail {

namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::string& path,
                          const std::string& cause = std::generic_category().message(errno)) {
    throw Error(Errc::invalid_argument, fmt::format("cannot {} the tuning table {}: {}", verb, quote(path), cause));
}

void check_table_size(std::string_view verb, const std::string& path, std::size_t size) {
    if (size <= largest_tuning_file) return;
    fail_to(verb, path, fmt::format("it is larger than the limit of {} KiB", largest_tuning_file >> 10));
}

/// A new file beside the table. It is removed unless it takes the table's place.
class TableDraft {
public:
    explicit TableDraft(const std::string& path) : path_(path) {
        std::error_code error;
        target_ = std::filesystem::weakly_canonical(path, error);
        if (error) fail_to("write", path, error.message());
        name_ = fmt::format("{}.{:08x}", target_, std::random_device()());
        file_ = Descriptor(::open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (!file_) fail_to("write", path);
    }
    TableDraft(const TableDraft&) = delete;
    ~TableDraft() { ::unlink(name_.c_str()); }

    void commit(std::string_view text) {
        if (write_all(file_.get(), text) != 0) fail_to("write", path_);
        if (struct stat old{}; ::stat(target_.c_str(), &old) == 0) ::fchmod(file_.get(), old.st_mode & ACCESSPERMS);
        if (::fsync(file_.get()) != 0 || std::rename(name_.c_str(), target_.c_str()) != 0) fail_to("write", path_);
    }

private:
    std::string path_;
    std::string target_;
    std::string name_;
    Descriptor file_;
};

}  // namespace

std::string read_tuning_file(const std::string& path) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) fail_to("read", path);
    if (!S_ISREG(status.st_mode)) fail_to("read", path, "it is not a regular file");
    std::optional<std::string> text = read_up_to(file.get(), largest_tuning_file + 1);
    if (!text) fail_to("read", path);
    check_table_size("read", path, text->size());
    return std::move(*text);
}

std::string read_tuning_file_if_any(const std::string& path) {
    return ::access(path.c_str(), F_OK) != 0 && errno == ENOENT ? std::string() : read_tuning_file(path);
}

void write_tuning_file(const std::string& path, std::string_view text) {
    check_table_size("write", path, text.size());
    TableDraft(path).commit(text);
}

void require_writable_tuning_file(const std::string& path) { const TableDraft trial(path); }

}  // namespace tutti::detail
