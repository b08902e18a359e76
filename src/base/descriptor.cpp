#include "base/descriptor.hpp"

#include <tutti/error.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/text.hpp"

namespace tutti::detail {

Descriptor::~Descriptor() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

std::string descriptor_shortage(std::string_view who, std::size_t missing) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return fmt::format("{} needs up to {} open files, but the limit is {}; raise it with `ulimit -n`", who,
                       limit.rlim_cur + missing, limit.rlim_cur);
}

void throw_errno(std::string_view action) {
    const int cause = errno;
    std::string message = fmt::format("cannot {}: {}", action, std::generic_category().message(cause));
    if (rlimit limit{}; cause == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        message += fmt::format(" (the limit is {}; raise it with `ulimit -n`)", limit.rlim_cur);
    }
    throw Error(Errc::system, message);
}

}  // namespace tutti::detail
