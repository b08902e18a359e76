#include "bootstrap/channel.hpp"

namespace tutti::detail {

Channel* pmix_channel() { return nullptr; }

}  // namespace tutti::detail
