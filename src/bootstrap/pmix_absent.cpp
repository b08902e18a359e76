#include "bootstrap/channel.hpp"

namespace tutti::detail {

Channel* pmix_channel() { return nullptr; }

std::optional<JobSize> pmix_job_size() { return std::nullopt; }

}  // namespace tutti::detail
