#include <sys/mman.h>

#include <functional>

#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

namespace {

constexpr train::SaveOptions in_background{.background = true};

/// A rank with a job of its own, which it may leave.
struct LoneSaver {
    explicit LoneSaver(const fs::path& folder) { runtime.run(model->checkpoint.save(folder, 7, in_background)); }

    Runtime runtime{{.rank = 0, .size = 1}};
    std::unique_ptr<Model> model = std::make_unique<Model>(runtime.world(), 7);
};

void destroy_by_exception(std::unique_ptr<Model>& model) {
    const auto unwind = [&] {
        const std::unique_ptr<Model> local = std::move(model);
        throw std::runtime_error("the program has failed");
    };
    CHECK_THROWS_AS(unwind(), std::runtime_error);
}

Task<bool> is_saved_after_finishing(const CheckpointJob& job, const train::Checkpoint& checkpoint) {
    co_await checkpoint.finish_saving();
    co_return fs::exists(job.manifest());
}

Task<> release_others(ProcessSet world) { co_await world.barrier(); }

Task<bool> ask_twice(const CheckpointJob& job, const train::Checkpoint& checkpoint) {
    const auto answers = co_await when_all(is_saved_after_finishing(job, checkpoint),
                                           is_saved_after_finishing(job, checkpoint), release_others(job.world));
    co_return std::get<0>(answers) && std::get<1>(answers);
}

}  // namespace

TEST_CASE("a background save waits for no other member, and writes the tensors as they were at the call") {
    CheckpointJob job;
    for (int step = 1; step <= job.size; ++step) {
        Model model(job.world, step);
        const bool is_first = job.rank + 1 == step;
        if (!is_first) job.world.barrier().get();
        job.save(model.checkpoint, step, in_background);
        std::ranges::fill(model.weights, -1);
        std::ranges::fill(model.state, -1);
        std::ranges::fill(model.classes, -1);
        if (is_first) job.world.barrier().get();
        job.runtime.run(model.checkpoint.finish_saving());
        job.check_saved(step);
    }
}

TEST_CASE("a save or a load first finishes the background save, also of tensors that were added since") {
    CheckpointJob job;
    Model model(job.world, 1);
    job.runtime.run(model.checkpoint.finish_saving());
    job.save(model.checkpoint, 1, in_background);
    job.save(model.checkpoint, 2);
    job.save(model.checkpoint, 3, in_background);
    const std::vector<int> values = counting<int>(1'100'001, job.rank);  // several huge pages
    std::vector<int> large = values;
    model.checkpoint.add_own("large", large);
    job.save(model.checkpoint, 4, in_background);
    std::ranges::fill(large, -1);
    CHECK(job.load(model.checkpoint) == 4);
    CHECK((large == values));
    CHECK(model.is_of_step(job.world, 1, job.size));
}

TEST_CASE("a snapshot does not read what another member writes") {
    CheckpointJob job;
    constexpr std::size_t bytes = 4096;
    void* const memory =
        ::mmap(nullptr, bytes, job.rank == 0 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Checkpoint checkpoint(job.world);
    checkpoint.add("weights", Buffer(memory, bytes, ElementType::uint8));
    job.save(checkpoint, 1, in_background);
    ::munmap(memory, bytes);
    job.runtime.run(checkpoint.finish_saving());
    CHECK(job.files().size() == 2);
}

TEST_CASE("the next call throws the error of a background save, once and on all members") {
    CheckpointJob job;
    const Model model(job.world, 1);
    job.save(model.checkpoint, 1);
    const fs::path elsewhere = job.is_last() ? job.root : job.folder;
    for (const std::function<void()>& next : std::vector<std::function<void()>>{
             [&] { job.runtime.run(model.checkpoint.finish_saving()); }, [&] { job.save(model.checkpoint, 3); },
             [&] { job.save(model.checkpoint, 3, in_background); }, [&] { job.load(model.checkpoint); }}) {
        job.runtime.run(model.checkpoint.save(elsewhere, 2, in_background));
        check_error(error_of(next), Errc::invalid_argument, {"step 2, in the background", "rank 3", "file system"});
        job.runtime.run(model.checkpoint.finish_saving());
        job.check_saved(1);
    }
}

TEST_CASE("once one member has seen the error, all go on with the next save") {
    CheckpointJob job;
    const Model model(job.world, 1);
    job.runtime.run(model.checkpoint.save("/dev/null/folder", 1, in_background));
    if (job.rank == 0) CHECK_THROWS_AS(job.runtime.run(model.checkpoint.finish_saving()), Error);
    job.save(model.checkpoint, 1);
    job.check_saved(1);
}

TEST_CASE("every task that asks waits for the background save") {
    CheckpointJob job;
    const Model model(job.world, 1);
    if (job.rank != 0) job.world.barrier().get();  // so rank 0's save cannot end before both of its tasks have begun
    job.save(model.checkpoint, 1, in_background);
    if (job.rank != 0) return job.runtime.run(model.checkpoint.finish_saving());
    CHECK(job.runtime.run(ask_twice(job, model.checkpoint)));
}

TEST_CASE("a background save reports a bad tensor, and members that disagree") {
    CheckpointJob job;
    Model model(job.world, 1);
    const auto finish = [&] { job.runtime.run(model.checkpoint.finish_saving()); };
    if (job.rank == 2) model.checkpoint.add("weights", model.weights);
    job.save(model.checkpoint, 1, in_background);
    check_error(error_of(finish), Errc::invalid_argument, {"rank 2", "added twice"});

    const Model other(job.world, 1);
    const auto save_unlike = [&] {
        job.save(other.checkpoint, 1, {.background = job.is_last()});
        job.runtime.run(other.checkpoint.finish_saving());
    };
    check_error(error_of(save_unlike), Errc::mismatch, {"a background save of step 1 on rank 3"});
}

TEST_CASE("destroying a Checkpoint completes its background save") {
    CheckpointJob job;
    for (const int step : {1, 2}) {
        auto model = std::make_unique<Model>(job.world, step);
        job.save(model->checkpoint, step, in_background);
        if (step == 2) destroy_by_exception(model);
        model.reset();
        job.check_saved(step);
    }
}

TEST_CASE("leaving completes a background save") {
    CheckpointJob job;
    job.once([&] {
        LoneSaver saver(job.folder);
        saver.runtime.leave();
        CHECK(fs::exists(job.manifest()));
    });
}

TEST_CASE("leaving throws the error of a background save that nobody has asked for") {
    CheckpointJob job;
    job.once([&] { std::ofstream(job.root / "run") << "a file"; });
    const auto check = [&](const std::function<void(LoneSaver&)>& end) {
        LoneSaver saver(job.folder);
        end(saver);
        check_error(error_of([&] { saver.runtime.leave(); }), Errc::invalid_argument, {"step 7", "is a file"});
    };
    job.once([&] {
        check([](LoneSaver&) {});
        check([](LoneSaver& saver) { saver.model.reset(); });
        check([](LoneSaver& saver) {
            saver.runtime.spawn(saver.model->checkpoint.finish_saving());
            saver.runtime.run(sleep_for(std::chrono::seconds(0)));
        });
        check([](LoneSaver& saver) { destroy_by_exception(saver.model); });

        LoneSaver saver(job.folder);
        CHECK_THROWS_AS(saver.runtime.run(saver.model->checkpoint.finish_saving()), Error);
        CHECK_NOTHROW(saver.runtime.leave());
    });
}
