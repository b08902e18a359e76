#include <tutti/mapped.hpp>

#include "transport/shm/heap.hpp"

namespace tutti::detail {

static_assert(mapped_alignment == MappedHeap::alignment);

void* allocate_mapped(std::size_t bytes) { return MappedHeap::instance().allocate(bytes); }

void deallocate_mapped(void* memory, std::size_t bytes) noexcept { MappedHeap::instance().deallocate(memory, bytes); }

}  // namespace tutti::detail
