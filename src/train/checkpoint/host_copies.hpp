#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace tutti::detail::checkpoint {

/// Host memory for a copy of each of some tensors. It is quick to fill even the first time, and a fork does not make
/// it slower.
class HostCopies {
public:
    /// Makes room for copies of so many bytes, which are best filled in order. Their contents are undefined. The memory
    /// is kept if it has the right size. Throws `std::bad_alloc`, or `Errc::system` if no thread can be started.
    void resize(std::span<const std::size_t> sizes);

    std::span<std::byte> operator[](std::size_t index) const noexcept { return copies_[index]; }

private:
    std::shared_ptr<std::byte> memory_;
    std::size_t bytes_ = 0;
    std::vector<std::span<std::byte>> copies_;
};

}  // namespace tutti::detail::checkpoint
