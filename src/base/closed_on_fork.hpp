#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/descriptor.hpp"

namespace tutti::detail {

/// The descriptors that a forked child closes at once. A child that kept them would hide its parent's end, by holding a
/// connection or a file's lock.
class ClosedOnFork {
public:
    /// It is never destroyed, since threads may open sockets during `exit`.
    static ClosedOnFork& instance();

    /// `open` returns a descriptor, and must not wait. Keeps `errno` if it fails.
    Descriptor add(const auto& open) {
        const std::scoped_lock hold(mutex_);
        Descriptor opened(open());
        if (opened) files_[opened.get()] = file_of(opened.get());
        return opened;
    }

    /// For a descriptor that is about to be closed, and whose file the program could open again. A socket needs no
    /// call.
    void remove(int descriptor) noexcept;

private:
    using File = std::pair<dev_t, ino_t>;

    ClosedOnFork();

    static File file_of(int descriptor) noexcept;
    void close_all() noexcept;

    std::mutex mutex_;
    std::map<int, File> files_;  // tell a descriptor from whatever has had its number since
};

}  // namespace tutti::detail
