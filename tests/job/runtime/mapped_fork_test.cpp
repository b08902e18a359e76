// Mapped memory in forked children and in core dumps.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <mutex>
#include <sstream>

#include "job/runtime/resident_heap.hpp"
#include "support/job.hpp"
#include "support/sanitizer.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

/// The child runs `action` once the parent has run `meanwhile`, and exits with 0 if it returns true.
template <class Action, class Meanwhile = void (*)()>
int status_of_child(Action action, Meanwhile meanwhile = [] {}) {
    std::array<int, 2> pipe{};
    if (::pipe(pipe.data()) != 0) return -1;
    const pid_t child = ::fork();
    if (child == 0) {
        std::signal(SIGSEGV, SIG_DFL);
        const rlimit no_core{};
        ::setrlimit(RLIMIT_CORE, &no_core);
        ::close(pipe[1]);
        char nothing = 0;
        ::_exit(::read(pipe[0], &nothing, 1) == 0 && action() ? 0 : 1);
    }
    meanwhile();
    for (const int end : pipe) ::close(end);
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
}

bool holds_only(std::span<const int> numbers, int value) {
    return numbers.front() == value && std::equal(numbers.begin() + 1, numbers.end(), numbers.begin());
}

std::size_t resident_pages(void* begin, std::size_t bytes) {
    const auto page = static_cast<std::size_t>(::getpagesize());
    std::vector<unsigned char> pages(bytes / page);
    void* const first = static_cast<char*>(begin) - reinterpret_cast<std::uintptr_t>(begin) % page;
    if (::mincore(first, pages.size() * page, pages.data()) != 0) return SIZE_MAX;
    return std::ranges::count_if(pages, [](unsigned char state) { return (state & 1) != 0; });
}

bool is_in_core_dump(const void* address) {
    std::ifstream maps("/proc/self/smaps");
    const auto wanted = reinterpret_cast<std::uintptr_t>(address);
    bool is_found = false;
    for (std::string line; std::getline(maps, line);) {
        std::uintptr_t begin = 0;
        std::uintptr_t end = 0;
        char dash = 0;
        if (std::istringstream(line) >> std::hex >> begin >> dash >> end && dash == '-')
            is_found = begin <= wanted && wanted < end;
        if (is_found && line.starts_with("VmFlags:")) return line.find(" dd") == std::string::npos;
    }
    return false;
}

}  // namespace

TEST_CASE("a forked child sees mapped memory as it was, though its parent overwrites or frees it") {
    std::vector<MappedVector<int>> held;
    for (const std::size_t count : {300, 100'001, 1000, 5000, 17 << 20}) held.emplace_back(count, held.size() + 1);
    held[2] = MappedVector<int>();
    const auto is_as_it_was = [&] {
        return std::ranges::all_of(std::array{0, 1, 3, 4}, [&](int at) { return holds_only(held[at], at + 1); });
    };
    const auto in_child = [&] { return is_as_it_was() && status_of_child(is_as_it_was) == 0; };
    CHECK(status_of_child(in_child, [&] {
              std::ranges::fill(held[1], -1);
              held.clear();
          }) == 0);
}

TEST_CASE("what a forked child writes, frees and allocates reaches neither its parent nor the neighbours") {
    const Job job;
    MappedVector<int> numbers(300'001, job.rank + 1);
    MappedVector<int> freed(20 << 20, 7);  // enough for its pages to go back to the system
    MappedVector<int> sums(numbers.size());
    Future<> pending = job.world.allreduce(numbers, sums);
    CHECK(status_of_child([&] {
              std::ranges::fill(numbers, -1);
              freed = MappedVector<int>();
              const MappedVector<int> own(300'001, 9);
              return holds_only(numbers, -1) && holds_only(own, 9);
          }) == 0);
    pending.get();
    CHECK(holds_only(sums, job.triangle()));
    CHECK(holds_only(freed, 7));

    std::ranges::fill(numbers, 2);
    job.world.allreduce(numbers, sums).get();
    CHECK(holds_only(sums, 2 * job.size));
    CHECK((resident_heap("r--s") > 0) == (job.world.local_size() > 1));
    job.world.barrier().get();
}

TEST_CASE("a fork copies no page that was never written") {
    CHECK(status_of_child([] {  // for a heap that nothing has been in
              constexpr std::size_t size = 100 << 20;
              char* const bytes = MappedAllocator<char>().allocate(size);
              bytes[size / 2] = 1;
              const std::size_t before = resident_pages(bytes, size);
              const auto has_little = [&] {
                  return resident_pages(bytes, size) <= 2 && bytes[size / 2] == 1 && bytes[size - 1] == 0;
              };
              return status_of_child(has_little) == 0 && resident_pages(bytes, size) == before;
          }) == 0);
}

TEST_CASE("a fork finds the heap whole while other threads allocate, and waits for the program's own handlers") {
    static std::mutex guard;
    ::pthread_atfork([] { guard.lock(); }, [] { guard.unlock(); }, [] { guard.unlock(); });
    MappedVector<int> guarded(2000);
    const std::jthread churner([&](const std::stop_token& stop) {
        for (int turn = 0; !stop.stop_requested(); ++turn, std::this_thread::yield()) {
            const MappedVector<int> passing(300 + turn % 5000, -1);
            const std::scoped_lock hold(guard);
            guarded = MappedVector<int>(2000 + turn % 7, turn);
        }
    });
    for (int turn = 0; turn < 10; ++turn) {
        CHECK(status_of_child([&] {
                  return holds_only(guarded, guarded.front()) &&
                         static_cast<std::size_t>(guarded.front() % 7) == guarded.size() - 2000;
              }) == 0);
    }
}

TEST_CASE("a fork without memory for the copy warns, and its child crashes rather than share or misread anything") {
    SKIP_IF(is_sanitized());
    CHECK(status_of_child([] {
              MappedVector<int> numbers(4 << 20, 7);
              std::array<int, 2> log{};  // without memory for a thread, the warning can only go to stderr
              if (::pipe2(log.data(), O_NONBLOCK) != 0 || ::dup2(log[1], STDERR_FILENO) < 0) return false;
              const rlimit none{0, RLIM_INFINITY};
              ::setrlimit(RLIMIT_AS, &none);
              const int idler = status_of_child([] { return true; });
              const int writer = status_of_child([&] {
                  static_cast<volatile int&>(numbers[5]) = 8;
                  return true;
              });
              std::array<char, 1024> text{};
              const bool has_warned = ::read(log[0], text.data(), text.size() - 1) > 0 &&
                                      std::string_view(text.data()).find("forked child") != std::string_view::npos;
              return idler == 0 && WIFSIGNALED(writer) && WTERMSIG(writer) == SIGSEGV && has_warned &&
                     holds_only(numbers, 7);
          }) == 0);
}

// Each child begins a heap of its own.
TEST_CASE("the heap keeps clear of a closed standard stream, and of a limit on the address space") {
    static_assert(requires { MappedAllocator<int>() == MappedAllocator<float>(); });
    CHECK(status_of_child([] {
              ::close(STDOUT_FILENO);
              const MappedVector<char> letters(5000, 'a');
              return ::write(STDOUT_FILENO, "b", 1) != 1 && letters[0] == 'a' && resident_heap("rw-s") > 0;
          }) == 0);
    CHECK(status_of_child([] {
              const rlimit vast{rlim_t{1} << 50, rlim_t{1} << 50};
              ::setrlimit(RLIMIT_AS, &vast);
              const MappedVector<char> letters(5000, 'a');
              return resident_heap("rw-s") == 0;
          }) == 0);
}

TEST_CASE("a core dump has the mapped memory that is in use, and not the rest of the heap") {
    const MappedVector<char> inherited(5000, 'a');
    CHECK(status_of_child([&] {
              const MappedVector<char> own(3 << 20, 'b');
              return is_in_core_dump(inherited.data()) && is_in_core_dump(&own.front()) &&
                     is_in_core_dump(&own.back()) && !is_in_core_dump(own.data() + (40 << 20));
          }) == 0);
}
