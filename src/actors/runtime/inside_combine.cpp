#include "actors/runtime/inside_combine.hpp"

#include <cstdlib>
#include <utility>

#include "actors/runtime/callback_threads.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "collectives/kernels/combiner.hpp"

namespace tutti::detail {

namespace {

struct PutOff final : CallbackJob {
    explicit PutOff(std::function<void()> later) : action(std::move(later)) {}

    void run() noexcept override { action(); }

    std::function<void()> action;
};

}  // namespace

void call_on_callback_thread(std::function<void()> action) { std::make_shared<PutOff>(std::move(action))->post(); }

void abort_if_inside_combine(std::string_view deed) noexcept {
    if (!is_in_combine()) return;
    log_error(fmt::format("a combine has {}, which ends the process: a combine must not call tutti", deed));
    finish_log();
    std::abort();
}

}  // namespace tutti::detail
