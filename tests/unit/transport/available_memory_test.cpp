#include "transport/shm/available_memory.hpp"

#include <doctest/doctest.h>
#include <unistd.h>

#include <fstream>
#include <string>

TEST_CASE("the available memory is the least that the machine and the control groups leave <shm>") {
    using tutti::detail::available_memory;
    const auto root = std::filesystem::temp_directory_path() / ("tutti-memory-" + std::to_string(::getpid()));
    const auto write = [&](const std::string& file, const std::string& text) {
        std::filesystem::create_directories((root / file).parent_path());
        std::ofstream(root / file) << text << '\n';
    };
    write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 70 kB\nSwapFree: 30 kB");
    CHECK(available_memory(root) == 100 << 10);

    write("proc/self/cgroup", "4:memory:/old\n0::/job/step");
    write("proc/self/mountinfo", "30 23 0:26 / /two rw - cgroup2 cgroup2 rw");
    write("two/job/step/memory.max", "max");
    write("two/job/memory.max", "9000");
    write("two/job/memory.current", "8000");
    write("two/job/memory.stat", "anon 7000\ninactive_file 200\nactive_file 100");
    CHECK(available_memory(root) == 1300);

    write("proc/self/mountinfo", "31 23 0:27 / /one rw - cgroup cgroup rw,memory");
    write("one/old/memory.limit_in_bytes", "5000");
    write("one/old/memory.usage_in_bytes", "4900");
    write("one/old/memory.stat", "inactive_file 1\ntotal_inactive_file 400");
    CHECK(available_memory(root) == 500);
    std::filesystem::remove_all(root);
}
