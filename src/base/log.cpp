#include "base/log.hpp"

#include <atomic>
#include <cstdio>

namespace tutti::detail {

namespace {
std::atomic<int> log_rank = -1;
}

void log(std::string_view message) noexcept {
    const auto length = static_cast<int>(message.size());
    if (const int rank = log_rank; rank >= 0) {
        std::fprintf(stderr, "tutti: rank %d: %.*s\n", rank, length, message.data());
    } else {
        std::fprintf(stderr, "tutti: %.*s\n", length, message.data());
    }
}

void set_log_rank(int rank) noexcept { log_rank = rank; }

}  // namespace tutti::detail
