#include "device/opencl/addresses.hpp"

#include "device/handle_table.hpp"

namespace tutti::detail::gpu::cl {

namespace {

HandleTable& memory_table() {
    static HandleTable& table = *new HandleTable;  // a buffer may be released after the program's statics are gone
    return table;
}

void CL_CALLBACK retire_memory(cl_mem memory, void* /*argument*/) { memory_table().retire(memory); }

}  // namespace

std::byte* address_for(cl_mem memory) {
    const HandleTable::Entry entry = memory_table().add(memory);
    if (!entry.is_new || loader().on_release(memory, retire_memory, nullptr) == CL_SUCCESS) return entry.address;
    memory_table().retire(memory);
    return HandleTable::nowhere();
}

Place place_of(const void* address) {
    if (const auto place = memory_table().find(address)) return {static_cast<cl_mem>(place->handle), place->offset};
    const bool was_known = HandleTable::is_in_range(address) && !HandleTable::is_nowhere(address);
    throw Error(Errc::invalid_argument,
                was_known
                    ? "passed a cl_mem that has been released"
                    : "passed a cl_mem that is null, has been released, or is of another platform than its queue");
}

}  // namespace tutti::detail::gpu::cl
