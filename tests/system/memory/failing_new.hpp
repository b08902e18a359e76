// Replaces the allocation functions with ones that fail on demand.
#pragma once

#include <cstdint>

namespace memory {

struct Shortage {
    enum class Threads : std::uint8_t { calling, others };

    long first = -1;  ///< How many allocations of `threads` succeed before one fails. Negative if none does.
    Threads threads = Threads::calling;
    bool persists = false;  ///< All later allocations fail too, on any thread, whatever has been freed.
};

/// Counts from now on. The thread that calls this is the calling one.
void begin_shortage(const Shortage& shortage) noexcept;

/// Returns whether an allocation has failed.
bool end_shortage() noexcept;

/// Writes the stack of this thread's latest failed allocation to stderr.
void print_failed_allocation() noexcept;

/// While it exists, this thread's allocations are the test's own. They neither count nor fail.
class Spared {
public:
    Spared() noexcept;
    Spared(const Spared&) = delete;
    ~Spared();
};

template <class Make>
auto spared(Make make) {
    const Spared scope;
    return make();
}

}  // namespace memory
