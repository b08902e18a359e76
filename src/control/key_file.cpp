
#include <tutti/error.hpp>

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/descriptor.hpp"
#include "base/file_io.hpp"
#include "base/text.hpp"
#include "base/user_text.hpp"
#include "control/key.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t largest_key_file = 4096;

[[noreturn]] void throw_keyless(std::string_view cause, std::string_view remedy) {
    throw Error(Errc::invalid_argument,
                fmt::format("a job on a network needs a secret, but {}: {}, or give all ranks the same "
                            "TUTTI_KEY, such as what `openssl rand -hex 16` prints",
                            cause, remedy));
}

[[noreturn]] void throw_inaccessible(std::string_view action, const std::string& path, int cause) {
    throw_keyless(fmt::format("{} cannot be {} ({})", quote(path), action, std::generic_category().message(cause)),
                  "set HOME to a folder of your own that all hosts share");
}

std::string home_folder() {
    if (std::string home = variable_value("HOME"); !home.empty()) return home;
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 16384> strings{};
    ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
    return found == nullptr ? "" : found->pw_dir;
}

/// The file appears whole or not at all, and the first one stays. Over NFS, only `link` does both.
void make_key_file(const std::string& path) {
    const std::string draft = fmt::format("{}.{}", path, random_key());
    const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) throw_inaccessible("made", path, errno);
    const bool is_made = write_all(file.get(), random_key() + '\n') == 0 && ::fchmod(file.get(), 0600) == 0 &&
                         ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int cause = errno;
    ::unlink(draft.c_str());
    if (!is_made) throw_inaccessible("made", path, cause);
}

Descriptor open_key_file(const std::string& path) {
    constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;  // a FIFO must not block
    int file = ::open(path.c_str(), flags);
    if (file < 0 && errno == ENOENT) {
        make_key_file(path);
        file = ::open(path.c_str(), flags);
    }
    if (file < 0) throw_inaccessible("read", path, errno);
    return Descriptor(file);
}

}  // namespace

std::string key_from_file() {
    const std::string home = home_folder();
    if (!home.starts_with('/')) throw_keyless("this user has no home folder to keep one in", "set HOME to a full path");
    const std::string path = fmt::format("{}/{}", home, key_file_name);
    const auto require = [&](bool holds, std::string_view flaw) {
        if (!holds) throw_keyless(fmt::format("{} {}", quote(path), flaw), "delete it, so that tutti makes a new one");
    };

    const Descriptor file = open_key_file(path);
    struct stat status{};
    if (::fstat(file.get(), &status) != 0) throw_inaccessible("read", path, errno);
    require(S_ISREG(status.st_mode), "is not a file");
    require(status.st_uid == ::geteuid(), fmt::format("belongs to another user ({})", status.st_uid));
    require((status.st_mode & (S_IRWXG | S_IRWXO)) == 0,
            fmt::format("is open to other users (its mode is {:04o}, not 0600)", status.st_mode & ALLPERMS));

    std::optional<std::string> text = read_up_to(file.get(), largest_key_file + 1);
    if (!text) throw_inaccessible("read", path, errno);
    require(text->size() <= largest_key_file, fmt::format("has more than {} bytes", largest_key_file));
    constexpr std::string_view blanks{" \t\r\n\0", 5};  // a crash can leave a file full of zeros
    text->erase(0, text->find_first_not_of(blanks));
    require(!text->empty(), "is empty");
    return text->erase(text->find_last_not_of(blanks) + 1);
}

}  // namespace tutti::detail
