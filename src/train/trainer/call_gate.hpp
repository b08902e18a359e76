#pragma once

#include <tutti/process_set.hpp>
#include <tutti/task.hpp>

#include <exception>
#include <mutex>
#include <vector>

#include "train/common/errors.hpp"

namespace tutti::train::detail {

/// Admits a trainer's calls one at a time, from its start until its first fatal error.
class CallGate {
public:
    /// Keeps other calls out while the task of `function` runs.
    class Scope {
    public:
        Scope(CallGate& gate, std::string_view function) : gate_(gate) {
            const auto hold = gate.lock(function);
            gate.running_ = function;
        }
        Scope(const Scope&) = delete;

        ~Scope() {
            const std::scoped_lock hold(gate_.mutex_);
            gate_.running_ = {};
        }

    private:
        CallGate& gate_;
    };

    /// For a short call from any thread. Throws unless `function` may run now.
    std::unique_lock<std::mutex> lock(std::string_view function) {
        std::unique_lock hold(mutex_);
        throw_if_failed();
        if (!is_open_) throw_invalid("{}() was called before start() had been awaited", function);
        if (!running_.empty()) throw_invalid("{}() was called before {}() had returned", function, running_);
        return hold;
    }

    void open() noexcept { is_open_ = true; }
    bool is_open() const noexcept { return is_open_; }

    void throw_if_failed() const {
        if (failure_) std::rethrow_exception(failure_);
    }

    /// Makes any error of `task` fatal, on all members.
    Task<> fail_together(Task<> task) {
        throw_if_failed();
        try {
            co_await task;
        } catch (const std::exception& error) {
            failure_ = tutti::detail::current_own_exception();
            abort_sets(error.what());
            std::rethrow_exception(failure_);
        }
    }

    /// A fatal error aborts all of the trainer's sets. Other members would otherwise wait on some of them, and `leave`
    /// would report errors of sets that the program cannot see.
    void add_set(const ProcessSet& set) { sets_.push_back(set); }

    void abort_sets(std::string_view reason) const {
        for (const ProcessSet& set : sets_) set.abort(reason);
    }

private:
    std::vector<ProcessSet> sets_;
    bool is_open_ = false;
    std::exception_ptr failure_;
    std::mutex mutex_;
    std::string_view running_;
};

}  // namespace tutti::train::detail
