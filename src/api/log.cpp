#include <tutti/log.hpp>

#include <utility>

#include "base/log.hpp"

namespace tutti {

void set_log_sink(LogSink sink) { detail::redirect_log(std::move(sink)); }

}  // namespace tutti
