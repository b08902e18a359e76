// The sanitizers' options. They are linked into every program, since one that is started over ssh inherits no
// variables.
#include <pthread.h>
#include <sys/single_threaded.h>

// A report in a file is found even if its process was expected to fail.
#define LOGGING "log_path='" REPORTS "/report' print_suppressions=0 "

namespace {

bool has_lost_threads = false;

[[gnu::constructor]] void watch_forks() {
    ::pthread_atfork(nullptr, nullptr, [] { has_lost_threads = __libc_single_threaded == 0; });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the sanitizers' names
extern "C" {

const char* __lsan_default_options() { return LOGGING "suppressions='" SUPPORT "/leaks.suppressions'"; }
const char* __ubsan_default_options() { return LOGGING "print_stacktrace=1"; }

/// A forked child that logs starts a thread for that.
const char* __tsan_default_options() {
    return LOGGING "die_after_fork=0 suppressions='" SUPPORT "/races.suppressions'";
}

/// A forked child must abandon whatever its parent's other threads were using.
int __lsan_is_turned_off() { return has_lost_threads ? 1 : 0; }
}
// NOLINTEND(readability-identifier-naming)
