#pragma once

#include <tutti/buffer.hpp>
#include <tutti/process_set.hpp>

#include <string>

namespace tutti::detail::named {

/// What `set` would refuse in this member's call, in words that follow "rank 3 ", or nothing. It has to be found first,
/// since a set that refuses a call fails for good.
std::string fault_in(const Call& call, const ConstBuffer& in, const ConstBuffer& out, const ProcessSet& set);

}  // namespace tutti::detail::named
