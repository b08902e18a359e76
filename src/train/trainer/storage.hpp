#pragma once

#include <tutti/buffer.hpp>

#include <memory>
#include <mutex>
#include <vector>

namespace tutti::train::detail {

struct Storage {
    Buffer buffer;
    std::shared_ptr<void> memory;
};

/// `count` elements of `type` where `like` is: on its device and its stream, or else in mapped host memory.
Storage allocate_beside(const Buffer& like, ElementType type, std::size_t count);

/// Zeros in host memory.
Storage allocate_floats(std::size_t count);

/// Lends buffers for a while, from any thread. It keeps as many as have been out at one time.
class BufferPool {
public:
    /// Without memory, it stands for a buffer of the program's.
    struct Loan {
        Buffer buffer;
        Storage whole{buffer, nullptr};
    };

    /// As `allocate_beside`, with any contents.
    Loan lend(const Buffer& like, ElementType type, std::size_t count);
    void take_back(Loan loan);

private:
    std::mutex mutex_;
    std::vector<Storage> free_;  // from the smallest to the largest
};

}  // namespace tutti::train::detail
