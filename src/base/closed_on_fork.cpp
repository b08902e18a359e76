#include "base/closed_on_fork.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

ClosedOnFork& ClosedOnFork::instance() {
    static ClosedOnFork& descriptors = *new ClosedOnFork;
    return descriptors;
}

ClosedOnFork::ClosedOnFork() {
    ::pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().close_all(); });
}

void ClosedOnFork::remove(int descriptor) noexcept {
    const std::scoped_lock hold(mutex_);
    files_.erase(descriptor);
}

ClosedOnFork::File ClosedOnFork::file_of(int descriptor) noexcept {
    struct stat status{};
    return ::fstat(descriptor, &status) == 0 ? File(status.st_dev, status.st_ino) : File();
}

void ClosedOnFork::close_all() noexcept {
    for (const auto& [descriptor, file] : files_) {
        if (file_of(descriptor) == file) ::close(descriptor);
    }
    mutex_.unlock();
}

}  // namespace tutti::detail
