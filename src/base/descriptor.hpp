#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace tutti::detail {

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() noexcept = default;

    /// One that has the number of a closed standard stream gets another, so that nothing printed can end up in it.
    explicit Descriptor(int descriptor) noexcept;

    Descriptor(Descriptor&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
    ~Descriptor();

    Descriptor& operator=(Descriptor other) noexcept {
        std::swap(descriptor_, other.descriptor_);
        return *this;
    }

    int get() const noexcept { return descriptor_; }
    [[nodiscard]] int release() noexcept { return std::exchange(descriptor_, -1); }
    explicit operator bool() const noexcept { return descriptor_ >= 0; }

private:
    int descriptor_ = -1;
};

/// Opens /dev/null as each of stdin, stdout and stderr that is closed. Otherwise another library's descriptor would get
/// that number: it would receive what is printed, and libuv aborts when it is to close such a one.
void open_standard_streams() noexcept;

/// How many files this process may have open.
std::size_t descriptor_limit() noexcept;

/// "`who` needs up to `need` open files, but the limit is ...", and what to do.
std::string descriptor_shortage(std::string_view who, std::size_t need);

/// Makes room for `count` more open files, by raising the soft limit if it must. Throws `Errc::system` if they do not
/// fit.
void make_room_for_descriptors(std::string_view who, std::size_t count);

/// Throws `Errc::system`: "cannot `action`: ", then what `errno` says.
[[noreturn]] void throw_errno(std::string_view action);

/// Returns what a system call returned, or throws as `throw_errno` if that is negative.
template <class Status>
Status checked(Status status, std::string_view action) {
    if (status < 0) throw_errno(action);
    return status;
}

}  // namespace tutti::detail
