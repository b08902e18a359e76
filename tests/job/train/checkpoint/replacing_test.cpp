#include "job/train/checkpoint/scene.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("another run's later step is replaced only with overwrite") {
    Scene scene;
    scene.save(Model(scene.world, 100).checkpoint, 100);
    const auto files = scene.files();
    const Model model(scene.world, 99);
    check_error(scene.error_of_save(model.checkpoint), Errc::mismatch, {"step 99 would replace step 100", "overwrite"});
    CHECK(scene.files() == files);
    scene.check_saved(100);
    scene.save(model.checkpoint, 99, {.overwrite = true});
    scene.check_saved(99);
}

TEST_CASE("another run's other tensors are replaced only with overwrite") {
    Scene scene;
    std::array<float, 4> values{};
    const auto checkpoint_of = [&](std::string_view name, std::size_t count) {
        Checkpoint checkpoint(scene.world);
        checkpoint.add_own(name, std::span(values).first(count));
        return checkpoint;
    };
    scene.save(checkpoint_of("a", 4), 1);
    const auto files = scene.files();
    check_error(scene.error_of_save(checkpoint_of("b", 4)), Errc::mismatch, {"\"b\" was not saved", "overwrite"});
    check_error(scene.error_of_save(checkpoint_of("a", scene.is_last() ? 3 : 4)), Errc::mismatch, {"float32 [3]"});
    check_error(scene.error_of_save(Checkpoint(scene.world)), Errc::mismatch, {"\"a\" was saved"});
    CHECK(scene.files() == files);
    scene.save(checkpoint_of("b", 4), 2, {.overwrite = true});
    CHECK(scene.load(checkpoint_of("b", 4)) == 2);
}

TEST_CASE("the same model replaces an earlier or equal step, whatever a trainer's own state is") {
    Scene scene;
    std::array<int, 2> state{};
    for (const std::size_t count : {1, 2, 0}) {
        Model model(scene.world, 5);
        if (count > 0) model.checkpoint.add("__trainer__/state", std::span(state).first(count));
        scene.save(model.checkpoint, 5);
    }
    scene.check_saved(5);
}

TEST_CASE("a run replaces what it wrote or loaded, but not what another run has put there since") {
    Scene scene;
    std::array extra{1};
    Model writer(scene.world, 1);
    scene.save(writer.checkpoint, 300);
    scene.save(writer.checkpoint, 200);

    Model loader(scene.world, 2);
    CHECK(scene.load(loader.checkpoint) == 200);
    loader.checkpoint.add("extra", extra);
    scene.save(loader.checkpoint, 100);
    check_error(scene.error_of_save(writer.checkpoint), Errc::mismatch, {"step 100"});

    scene.folder = scene.root / "no tensors";
    const Checkpoint empty(scene.world);
    scene.save(empty, 2);
    scene.save(empty, 1);
    CHECK(scene.load(empty) == 1);
}

TEST_CASE("a checkpoint whose manifest is damaged or lost is an error, and only its own run replaces it") {
    Scene scene;
    const Model writer(scene.world, 1);
    const Model stranger(scene.world, 2);
    for (const std::string_view reason : {"is damaged", "is missing", "is a broken link"}) {
        scene.save(writer.checkpoint, 1);
        scene.once([&] {
            fs::remove(scene.manifest());
            if (reason == "is damaged") std::ofstream(scene.manifest()) << "{";
            if (reason == "is a broken link") fs::create_symlink("elsewhere", scene.manifest());
        });
        const auto files = scene.files();
        check_error(scene.error_of_load(stranger.checkpoint), Errc::invalid_argument, {"checkpoint.json", reason});
        check_error(scene.error_of_save(stranger.checkpoint), Errc::invalid_argument, {reason, "overwrite"});
        CHECK(scene.files() == files);

        const Logged log;
        scene.save(writer.checkpoint, 1);
        CHECK(log.count("checkpoint in") == (scene.rank == 0 ? 1 : 0));
        scene.check_saved(1);
    }
}

TEST_CASE("what a first save left when it was killed or given up is no checkpoint") {
    Scene scene;
    scene.once([&] {
        fs::create_directories(scene.folder);
        for (const char* name :
             {"tutti-0123456789abcdef-step-300.draft", "tutti-0123456789abcdef-step-300.rank-0.safetensors",
              "tutti-fedcba9876543210-step-300.rank-1.safetensors"}) {
            std::ofstream(scene.folder / name) << "text";
        }
    });
    const Model model(scene.world, 1);
    CHECK(scene.load(model.checkpoint) == std::nullopt);
    scene.save(model.checkpoint, 1);
    CHECK(scene.files().size() == 1 + scene.size);
}

TEST_CASE("a load beside another job's saves gives one whole checkpoint to all members") {
    Scene scene;
    const bool saves = scene.rank % 2 == 0;
    const ProcessSet half = scene.world.split(scene.rank % 2).get();
    if (saves) scene.save(Model(half, 0).checkpoint, 0);
    scene.world.barrier().get();
    constexpr std::int64_t last_step = 40;
    for (std::int64_t step = 0; step < last_step;) {
        const Model model(half, step + 1);
        if (saves) {
            scene.save(model.checkpoint, ++step);
        } else {
            step = scene.load(model.checkpoint).value_or(-1);
            CHECK(model.is_of_step(half, step, 2));
            CHECK(half.allreduce_value(step).get() == 2 * step);
        }
    }
}
