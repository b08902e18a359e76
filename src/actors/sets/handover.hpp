#pragma once

#include "actors/sets/operation.hpp"

namespace tutti::detail {

/// Finishes once a stream is sure to wait for an operation, and no later than that operation. The engine lock is held.
class Handover final : public Completion {
public:
    /// `operation` is unfinished.
    Handover(Operation& operation, gpu::Stream* stream) noexcept;

    /// Finishes the handovers of `operation` that can be, now that it is launched.
    static void serve(Operation& operation) noexcept;

    /// Finishes the rest, now that it has ended.
    static void end(Operation& operation) noexcept;

    void abort() override { operation_.abort(); }

private:
    void hold_stream() noexcept;

    Operation& operation_;
    gpu::Stream* stream_;
    Handover* next_ = nullptr;
};

}  // namespace tutti::detail
