// CUDA's versions are checked until they have passed once, so this has a process of its own.
#include "support/gpu_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a driver or a runtime of the wrong version is an error on all members") {
    SKIP_IF(the_double() == nullptr);
    const Job job;
    const gpu_double::Settings usual = the_double()->settings();
    const auto check = [&](int gpu_double::Settings::* version, int value, std::string_view text) {
        const ProcessSet set = job.world.duplicate();
        configure_double([&](gpu_double::Settings& settings) { settings.*version = value; });
        const Error error = error_of([&] {
            if (job.is_last()) cuda::select_device(set);
            set.barrier().get();
        });
        check_error(error, Errc::system, {"cannot use CUDA", text});
        the_double()->configure(usual);
    };
    check(&gpu_double::Settings::driver_version, 0, "driver is not installed");
    check(&gpu_double::Settings::driver_version, 11'040, "the driver supports CUDA 11.4");
    check(&gpu_double::Settings::runtime_version, 11'080, "its runtime is 11.8");
}
