#include "transport/shm/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace tutti::detail {

namespace {

// From Linux 5.14 and 6.1, and missing from older headers.
constexpr int advice_populate_write = 23;
constexpr int advice_collapse = 25;

std::size_t bytes_before_huge_page(const void* address) noexcept {
    return -reinterpret_cast<std::uintptr_t>(address) % huge_page_bytes;
}

constexpr int fixed_size = F_SEAL_SHRINK | F_SEAL_GROW;

rlim_t limit_on(decltype(RLIMIT_AS) resource) noexcept {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    return limit.rlim_cur;
}

bool refuses_overcommit() noexcept {
    const Descriptor setting(::open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC));
    char mode = 0;
    return ::read(setting.get(), &mode, 1) == 1 && mode == '2';
}

}  // namespace

std::span<std::byte> whole_pages_in(std::span<std::byte> bytes) noexcept {
    const auto page = static_cast<std::size_t>(::getpagesize());
    const std::size_t lead = std::min(-reinterpret_cast<std::uintptr_t>(bytes.data()) % page, bytes.size());
    return bytes.subspan(lead, (bytes.size() - lead) / page * page);
}

Descriptor make_memory_file(const char* name, std::size_t size) noexcept {
    if (size > limit_on(RLIMIT_FSIZE)) {  // which would raise a signal
        errno = EFBIG;
        return {};
    }
    Descriptor memory(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const bool is_made = memory && ::ftruncate(memory.get(), static_cast<off_t>(size)) == 0 &&
                         ::fcntl(memory.get(), F_ADD_SEALS, fixed_size) == 0;
    return is_made ? std::move(memory) : Descriptor();
}

std::size_t size_of_memory_file(const Descriptor& memory) noexcept {
    struct stat status{};
    const int seals = ::fcntl(memory.get(), F_GET_SEALS);
    if (seals < 0 || (seals & fixed_size) != fixed_size || ::fstat(memory.get(), &status) != 0) return 0;
    return static_cast<std::size_t>(status.st_size);
}

Descriptor duplicate(const Descriptor& memory) noexcept {
    return Descriptor(::fcntl(memory.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

bool may_map_sparsely() noexcept { return limit_on(RLIMIT_AS) == RLIM_INFINITY && !refuses_overcommit(); }

std::byte* map_aligned(const Descriptor& memory, std::size_t size, int protection) noexcept {
    const auto page = static_cast<std::size_t>(::getpagesize());
    const std::size_t length = round_up(size, page);
    void* const room = ::mmap(nullptr, length + huge_page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return nullptr;
    const std::size_t lead = bytes_before_huge_page(room);
    std::byte* const base = static_cast<std::byte*>(room) + lead;
    if (lead > 0) ::munmap(room, lead);
    ::munmap(base + length, huge_page_bytes - lead);

    const int kind = memory ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    if (::mmap(base, length, protection, kind | MAP_FIXED, memory.get(), 0) == MAP_FAILED) {
        const int reason = errno;
        ::munmap(base, length);
        errno = reason;
        return nullptr;
    }
    ::madvise(base, length, MADV_DONTDUMP);
    return base;
}

void allocate_pages(std::span<std::byte> bytes) noexcept {
    constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, of Linux 5.14
    const std::span pages = whole_pages_in(bytes);
    ::madvise(pages.data(), pages.size(), populate_write);
}

// Most systems give shared memory no huge pages unasked, and a stretch can be collapsed only once it has a page.
void back_with_huge_pages(std::span<std::byte> bytes) noexcept {
    for (std::size_t at = bytes_before_huge_page(bytes.data()); at + huge_page_bytes <= bytes.size();
         at += huge_page_bytes) {
        if (::madvise(&bytes[at], 1, advice_populate_write) != 0) return;
        if (::madvise(&bytes[at], huge_page_bytes, advice_collapse) != 0) return;
    }
}

}  // namespace tutti::detail
