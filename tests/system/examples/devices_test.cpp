// These run on the double of CUDA and NCCL, and on OpenCL.
#include "common/flags.hpp"
#include "support/skip.hpp"
#include "trained.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>

namespace example::test {
namespace {

/// Sets a variable for the jobs that start while it lives.
class Variable {
public:
    Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
    Variable(const Variable&) = delete;
    Variable& operator=(const Variable&) = delete;
    ~Variable() { unsetenv(name_); }

private:
    const char* name_;
};

const JobLayout two_hosts{4, "2,2"};

/// The second has more than 2 MiB. In a job with CPU hosts, shorter gradients are copied to the host and need no NCCL.
constexpr const char* long_layers = "750,750";

}  // namespace

TEST_CASE("gradients on GPUs give the weights of a run on the CPU" * doctest::test_suite("gpu")) {
    Words flags;
    SUBCASE("allreduce") { flags = {"--bucket-bytes", "0", "--accumulation", "2", "--clip-norm", "0.5"}; }
    SUBCASE("local SGD") { flags = {"--strategy", "local-sgd"}; }
    SUBCASE("sharded classifier") { flags = {"--strategy", "sharded-classifier", "--bucket-bytes", "0"}; }

    const DataFolder folder;
    const Trained on_cpu = train(folder, two_hosts, 20, 35, flags);
    for (const std::string device : {"cuda", "mixed"}) {
        CAPTURE(device);
        CHECK(distance(train(folder, two_hosts, 20, 35, flags + Words{"--device", device}), on_cpu) < 1e-4);
    }
}

TEST_CASE("a run on GPUs resumes from the checkpoint of one on the CPU" * doctest::test_suite("gpu")) {
    const DataFolder folder;
    const Words checkpoint{"--checkpoint", folder / "checkpoint"};
    train(folder, 2, 20, 35, checkpoint + Words{"--stop-after", "8"});
    const Trained resumed = train(folder, 2, 20, 35, checkpoint + Words{"--device", "cuda"});
    CHECK(resumed.outcome.count_lines_with("resuming after step 8") == 1);
    CHECK(distance(resumed, train(folder, 2, 20, 35)) < 1e-4);
}

TEST_CASE("every step on GPUs waits for a kernel of NCCL" * doctest::test_suite("gpu")) {
    const DataFolder folder;
    const Variable slow_kernels("GPU_DOUBLE_KERNEL_BANDWIDTH", "7500000");  // 0.3 s for the second layer
    for (const std::string device : {"cuda", "mixed"}) {
        CAPTURE(device);
        const Outcome outcome = run_train(two_hosts, {"--data", folder.path(), "--hidden", long_layers, "--steps", "2",
                                                      "--batch", "35", "--device", device});
        REQUIRE_MESSAGE(outcome.status == 0, outcome.text());
        CHECK(outcome.number_before(" samples/s") <= 35 / 0.3);
    }
}

TEST_CASE("only a run on GPUs needs NCCL" * doctest::test_suite("gpu")) {
    const DataFolder folder;
    const Variable too_old("GPU_DOUBLE_NCCL_VERSION", "21805");
    for (const std::string device : {"cpu", "cuda", "mixed"}) {
        const Outcome outcome = run_train(
            two_hosts, {"--data", folder.path(), "--hidden", long_layers, "--steps", "1", "--device", device});
        INFO(device, ": ", outcome.text());
        CHECK((outcome.status == 0) == (device == "cpu"));
        CHECK((outcome.count_lines_with("the installed one is 2.18.5") > 0) == (device != "cpu"));
        CHECK(outcome.count_lines_with("gpu double:") == 0);
    }
}

TEST_CASE("an update in OpenCL kernels gives the weights of a run on the CPU" * doctest::test_suite("opencl")) {
    const DataFolder folder;
    const Words flags{"--accumulation", "2", "--clip-norm", "0.5", "--checkpoint", folder / "checkpoint"};
    const Words opencl{"--device", "opencl"};
    const Trained on_cpu = train(folder, 2, 20, 35, flags);
    std::filesystem::remove_all(folder / "checkpoint");
    train(folder, 2, 20, 35, flags + opencl + Words{"--stop-after", "8"});
    const Trained resumed = train(folder, 2, 20, 35, flags + opencl);
    CHECK(resumed.outcome.count_lines_with("resuming after step 8") == 1);
    CHECK(distance(resumed, on_cpu) < 1e-4);
}

TEST_CASE("hosts with OpenCL, CUDA and no device train as CPUs alone do" * doctest::test_suite("three kinds")) {
    const DataFolder folder;
    const JobLayout three_hosts{4, "1,2,1"};
    const Words flags{"--bucket-bytes", "0", "--clip-norm", "0.5"};
    const Trained on_cpus = train(folder, three_hosts, 20, 35, flags);
    const Trained mixed = train(folder, three_hosts, 20, 35, flags + Words{"--device", "opencl,cuda,cpu"});
    CHECK(distance(mixed, on_cpus) < 1e-4);
    CHECK(mixed.outcome.number_after("test accuracy ") == on_cpus.outcome.number_after("test accuracy "));
}

TEST_CASE("hosts with OpenCL, CUDA and no device reach the CPUs' accuracy on Fashion-MNIST" *
          doctest::test_suite("three kinds")) {
    SKIP_IF(!std::filesystem::exists(Flags().data));
    const auto accuracy = [](const char* devices) {
        const Outcome outcome = run_train({4, "1,2,1"}, {"--hidden", "700", "--steps", "40", "--device", devices});
        REQUIRE_MESSAGE(outcome.status == 0, outcome.text());
        return outcome.number_after("test accuracy ");
    };
    const double on_cpus = accuracy("cpu");
    CHECK(on_cpus > 0.7);
    CHECK(std::abs(accuracy("opencl,cuda,cpu") - on_cpus) < 0.005);
}

}  // namespace example::test
