// What the public headers need of <atomic>, <chrono>, <functional>, <memory> and <ranges>: `std::atomic_flag`,
// durations, `std::function`, smart pointers and the concepts of ranges.
//
// GCC 12's library keeps those in small headers of their own. The rest, with its calendars, string streams, algorithms
// and views, would add half again to the time that it takes to compile tutti.hpp. Those small headers are no stable
// interface, so every other library and version gets the standard ones.
#pragma once

#include <tutti/detail/language.hpp>

#include <span>

#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE == 12
#include <bits/atomic_base.h>
#include <bits/chrono.h>
#include <bits/shared_ptr.h>
#include <bits/std_function.h>
#else
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <ranges>
#endif
