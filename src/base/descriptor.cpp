#include "base/descriptor.hpp"

#include <tutti/error.hpp>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/folder_names.hpp"
#include "base/text.hpp"

namespace tutti::detail {

Descriptor::Descriptor(int descriptor) noexcept : descriptor_(descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return;
    const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (moved >= 0) ::close(std::exchange(descriptor_, moved));
}

Descriptor::~Descriptor() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

void open_standard_streams() noexcept {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(stream, F_GETFD) >= 0) continue;
        const int opened = ::open("/dev/null", O_RDWR);
        if (opened > STDERR_FILENO) ::close(opened);  // another thread has taken the number
    }
}

std::size_t descriptor_limit() noexcept {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

std::string descriptor_shortage(std::string_view who, std::size_t need) {
    return fmt::format("{} needs up to {} open files, but the limit is {}; raise it with `ulimit -n`", who, need,
                       descriptor_limit());
}

void make_room_for_descriptors(std::string_view who, std::size_t count) {
    const std::size_t listed = names_in_folder("/proc/self/fd").size();  // with the one that lists them
    std::size_t open = listed > 0 ? listed - 1 : 0;
    if (listed == 0 && errno == EMFILE) open = descriptor_limit();
    if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0 && open + count > limit.rlim_cur) {
        limit.rlim_cur = std::min(limit.rlim_cur + count, limit.rlim_max);  // the program keeps the room that it had
        ::setrlimit(RLIMIT_NOFILE, &limit);
    }
    if (open + count > descriptor_limit()) throw Error(Errc::system, descriptor_shortage(who, open + count));
}

void throw_errno(std::string_view action) {
    const int cause = errno;
    std::string message = fmt::format("cannot {}: {}", action, std::generic_category().message(cause));
    if (cause == EMFILE) {
        message += fmt::format(" (the limit is {}; raise it with `ulimit -n`)", descriptor_limit());
    }
    throw Error(Errc::system, message);
}

}  // namespace tutti::detail
