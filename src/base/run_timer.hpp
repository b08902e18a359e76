#pragma once

#include <boost/asio/basic_waitable_timer.hpp>

#include "base/run_clock.hpp"

namespace tutti::detail {

/// A deadline on an Asio loop.
using RunTimer = boost::asio::basic_waitable_timer<RunClock>;

}  // namespace tutti::detail
