#include <tutti/process_set.hpp>

#include "actors/process.hpp"

namespace tutti {

int ProcessSet::rank() const { return handle_->membership->rank; }

int ProcessSet::size() const noexcept { return handle_->membership->topology.size; }

bool ProcessSet::included() const noexcept { return handle_->membership->rank >= 0; }

const std::vector<int>& ProcessSet::members() const noexcept { return handle_->membership->members; }

Future<> ProcessSet::start(const Call& call) const { return Future<>(handle_->process->submit(*handle_, call)); }

}  // namespace tutti
