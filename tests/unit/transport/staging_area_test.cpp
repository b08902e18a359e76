#include "transport/shm/staging_area.hpp"

#include <doctest/doctest.h>

#include <algorithm>

#include "transport/shm/memory_file.hpp"

namespace tutti::detail {
namespace {

TEST_CASE("a staged copy keeps its place until its last send has released it") {
    constexpr std::size_t kib = 1024;
    const Mapping memory(Descriptor(), 64 * kib);
    Helpers helpers(3, 16 * kib);
    StagingArea area({memory.at(0), memory.size()}, &helpers);
    std::vector<std::byte> source(100 * kib);
    for (std::size_t at = 0; at < source.size(); ++at) source[at] = static_cast<std::byte>(at % 251);
    const std::span first = std::span(source).subspan(1, 20 * kib - 1);
    const std::span second = std::span(source).last(30 * kib);
    const std::span third = std::span(source).subspan(7, 20 * kib);

    CHECK(area.stage(1, first) == 0);
    CHECK(area.stage(2, second) == 20 * kib);
    CHECK(area.stage(3, first) == 0);
    CHECK(!area.stage(4, third));
    area.release(1);
    CHECK(!area.stage(5, third));
    CHECK(std::ranges::equal(first, std::span(memory.at(0), first.size())));
    area.release(3);
    CHECK(area.stage(6, third) == 0);
    CHECK(area.stage(7, std::span(source).first(14 * kib)) == 50 * kib);
    CHECK(std::ranges::equal(third, std::span(memory.at(0), third.size())));
    CHECK(std::ranges::equal(second, std::span(memory.at(20 * kib), second.size())));
}

}  // namespace
}  // namespace tutti::detail
