#pragma once

#include <pthread.h>

#include <csignal>

namespace tutti::detail {

/// Keeps the program's signals from this thread while it exists, and for good from the threads that start meanwhile.
class SignalBlock {
public:
    SignalBlock() noexcept {
        sigset_t blocked;
        sigfillset(&blocked);
        // A fault that is blocked ends the process without running the program's handler.
        for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGTRAP}) sigdelset(&blocked, fault);
        pthread_sigmask(SIG_BLOCK, &blocked, &before_);
    }
    SignalBlock(const SignalBlock&) = delete;
    SignalBlock& operator=(const SignalBlock&) = delete;
    ~SignalBlock() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace tutti::detail
