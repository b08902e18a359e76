#include "transport/ucx/full_socket.hpp"

#include <dirent.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <memory>

#include "base/number.hpp"

namespace tutti::detail::ucx {

namespace {

bool is_full_socket(int descriptor) noexcept {
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t memory_size = sizeof memory;
    tcp_info connection{};
    socklen_t connection_size = sizeof connection;
    return ::getsockopt(descriptor, SOL_SOCKET, SO_MEMINFO, memory.data(), &memory_size) == 0 &&
           memory[SK_MEMINFO_WMEM_QUEUED] >= memory[SK_MEMINFO_SNDBUF] &&
           ::getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &connection, &connection_size) == 0;
}

}  // namespace

bool has_full_socket() noexcept {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir("/proc/self/fd"), ::closedir);
    while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
        if (const auto descriptor = number_in<int>(entry->d_name); descriptor && is_full_socket(*descriptor))
            return true;
    }
    return false;
}

}  // namespace tutti::detail::ucx
