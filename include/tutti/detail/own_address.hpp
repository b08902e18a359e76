#pragma once

#include <tutti/export.hpp>

namespace tutti::detail {

/// Logs the cause and aborts.
[[noreturn]] TUTTI_API void abort_for_bytewise_copy() noexcept;

/// A member that tells whether its owner was copied without a constructor. GCC 12 does that to the result of `?:` in an
/// awaited expression, after it has run both arms, and then destroys the copy as well as the original.
class OwnAddress {
public:
    OwnAddress() noexcept = default;
    OwnAddress(const OwnAddress&) = delete;

    void check() const noexcept {
        if (address_ != this) abort_for_bytewise_copy();
    }

private:
    const void* address_ = this;
};

}  // namespace tutti::detail
