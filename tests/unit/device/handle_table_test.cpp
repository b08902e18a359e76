#include "device/handle_table.hpp"

#include <doctest/doctest.h>

using tutti::detail::gpu::HandleTable;

TEST_CASE("a handle's addresses lead back to it, and lie apart from the host's and from other handles'") {
    HandleTable table;
    int first = 0;
    int second = 0;
    const HandleTable::Entry entry = table.add(&first);
    CHECK(entry.is_new);
    CHECK(!table.add(&first).is_new);
    CHECK(table.add(&first).address == entry.address);
    CHECK(table.add(&second).address > entry.address + HandleTable::largest_offset);
    for (const std::size_t offset : {std::size_t{0}, std::size_t{77}, HandleTable::largest_offset}) {
        const auto place = table.find(entry.address + offset);
        REQUIRE(place);
        CHECK(place->handle == &first);
        CHECK(place->offset == offset);
        CHECK(HandleTable::is_in_range(entry.address + offset));
    }
    CHECK(!HandleTable::is_in_range(&first));
    CHECK(!HandleTable::is_in_range(nullptr));
    CHECK(!table.find(&first));
    CHECK(!table.find(HandleTable::nowhere()));
}

TEST_CASE("a retired handle's addresses stay dead when its value is used again") {
    HandleTable table;
    int handle = 0;
    const std::byte* const before = table.add(&handle).address;
    table.retire(&handle);
    const HandleTable::Entry after = table.add(&handle);
    CHECK(after.is_new);
    CHECK(table.find(after.address));
    CHECK(!table.find(before));
}
