// Whole reads and writes on a descriptor, and locks on files.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>

namespace tutti::detail {

/// Reads until it has `most` bytes or the file ends. Returns nothing after a failure, whose cause is in `errno`.
inline std::optional<std::string> read_up_to(int file, std::size_t most) {
    std::string bytes(most, '\0');
    for (std::size_t done = 0; done < bytes.size();) {
        const ssize_t count = ::read(file, &bytes[done], most - done);
        if (count < 0) return std::nullopt;
        if (count == 0) bytes.resize(done);
        done += count;
    }
    return bytes;
}

/// Blocks until all is written. Returns 0, or the errno that stopped it. It makes nothing but system calls.
inline int write_all(int file, std::string_view text) noexcept {
    while (!text.empty()) {
        if (const auto count = ::write(file, text.data(), text.size()); count >= 0) {
            text.remove_prefix(count);
        } else if (errno == EAGAIN) {
            pollfd writable{.fd = file, .events = POLLOUT, .revents = 0};
            ::poll(&writable, 1, -1);
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

/// For `fcntl`: a lock on one byte.
inline struct flock byte_lock(off_t offset, short type) noexcept {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1, .l_pid = 0};
}

}  // namespace tutti::detail
