#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("another run's later step is replaced only with overwrite") {
    CheckpointJob job;
    job.save(Model(job.world, 100).checkpoint, 100);
    const auto files = job.files();
    const Model model(job.world, 99);
    check_error(job.error_of_save(model.checkpoint), Errc::mismatch, {"step 99 would replace step 100", "overwrite"});
    CHECK(job.files() == files);
    job.check_saved(100);
    job.save(model.checkpoint, 99, {.overwrite = true});
    job.check_saved(99);
}

TEST_CASE("another run's other tensors are replaced only with overwrite") {
    CheckpointJob job;
    std::array<float, 4> values{};
    const auto checkpoint_of = [&](std::string_view name, std::size_t count) {
        Checkpoint checkpoint(job.world);
        checkpoint.add_own(name, std::span(values).first(count));
        return checkpoint;
    };
    job.save(checkpoint_of("a", 4), 1);
    const auto files = job.files();
    check_error(job.error_of_save(checkpoint_of("b", 4)), Errc::mismatch, {"\"b\" was not saved", "overwrite"});
    check_error(job.error_of_save(checkpoint_of("a", job.is_last() ? 3 : 4)), Errc::mismatch, {"float32 [3]"});
    check_error(job.error_of_save(Checkpoint(job.world)), Errc::mismatch, {"\"a\" was saved"});
    CHECK(job.files() == files);
    job.save(checkpoint_of("b", 4), 2, {.overwrite = true});
    CHECK(job.load(checkpoint_of("b", 4)) == 2);
}

TEST_CASE("the same model replaces an earlier or equal step, whatever a trainer's own state is") {
    CheckpointJob job;
    std::array<int, 2> state{};
    for (const std::size_t count : {1, 2, 0}) {
        Model model(job.world, 5);
        if (count > 0) model.checkpoint.add("__trainer__/state", std::span(state).first(count));
        job.save(model.checkpoint, 5);
    }
    job.check_saved(5);
}

TEST_CASE("a run replaces what it wrote or loaded, but not what another run has put there since") {
    CheckpointJob job;
    std::array extra{1};
    Model writer(job.world, 1);
    job.save(writer.checkpoint, 300);
    job.save(writer.checkpoint, 200);

    Model loader(job.world, 2);
    CHECK(job.load(loader.checkpoint) == 200);
    loader.checkpoint.add("extra", extra);
    job.save(loader.checkpoint, 100);
    check_error(job.error_of_save(writer.checkpoint), Errc::mismatch, {"step 100"});

    job.folder = job.root / "no tensors";
    const Checkpoint empty(job.world);
    job.save(empty, 2);
    job.save(empty, 1);
    CHECK(job.load(empty) == 1);
}

TEST_CASE("a checkpoint whose manifest is damaged or lost is an error, and only its own run replaces it") {
    CheckpointJob job;
    const Model writer(job.world, 1);
    const Model stranger(job.world, 2);
    for (const std::string_view reason : {"is damaged", "is missing", "is a broken link"}) {
        job.save(writer.checkpoint, 1);
        job.once([&] {
            fs::remove(job.manifest());
            if (reason == "is damaged") std::ofstream(job.manifest()) << "{";
            if (reason == "is a broken link") fs::create_symlink("elsewhere", job.manifest());
        });
        const auto files = job.files();
        check_error(job.error_of_load(stranger.checkpoint), Errc::invalid_argument, {"checkpoint.json", reason});
        check_error(job.error_of_save(stranger.checkpoint), Errc::invalid_argument, {reason, "overwrite"});
        CHECK(job.files() == files);

        const Logged log;
        job.save(writer.checkpoint, 1);
        CHECK(log.count("checkpoint in") == (job.rank == 0 ? 1 : 0));
        job.check_saved(1);
    }
}

TEST_CASE("what a first save left when it was killed or given up is no checkpoint") {
    CheckpointJob job;
    job.once([&] {
        fs::create_directories(job.folder);
        for (const char* name :
             {"tutti-0123456789abcdef-step-300.draft", "tutti-0123456789abcdef-step-300.rank-0.safetensors",
              "tutti-fedcba9876543210-step-300.rank-1.safetensors"}) {
            std::ofstream(job.folder / name) << "text";
        }
    });
    const Model model(job.world, 1);
    CHECK(job.load(model.checkpoint) == std::nullopt);
    job.save(model.checkpoint, 1);
    CHECK(job.files().size() == 1 + job.size);
}

TEST_CASE("a load beside another job's saves gives one whole checkpoint to all members") {
    CheckpointJob job;
    const bool saves = job.rank % 2 == 0;
    const ProcessSet half = job.world.split(job.rank % 2).get();
    if (saves) job.save(Model(half, 0).checkpoint, 0);
    job.world.barrier().get();
    constexpr std::int64_t last_step = 40;
    for (std::int64_t step = 0; step < last_step;) {
        const Model model(half, step + 1);
        if (saves) {
            job.save(model.checkpoint, ++step);
        } else {
            step = job.load(model.checkpoint).value_or(-1);
            CHECK(model.is_of_step(half, step, 2));
            CHECK(half.allreduce_value(step).get() == 2 * step);
        }
    }
}
