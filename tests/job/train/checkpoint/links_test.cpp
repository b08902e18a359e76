#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a broken link anywhere in the path is named, by load and by save") {
    CheckpointJob job;
    const Model model(job.world, 1);
    job.once([&] {
        fs::create_symlink("pruned", job.root / "latest");
        fs::create_symlink("circle", job.root / "circle");
    });
    for (const auto& [path, reason] : {std::pair{"latest", R"(/latest" is a broken link to "pruned")"},
                                       {"latest/", R"(/latest" is a broken link)"},
                                       {"latest/model/best", R"(/latest" is a broken link)"},
                                       {"circle", R"(/circle" is a broken link)"}}) {
        job.folder = job.root / path;
        check_error(job.error_of_load(model.checkpoint), Errc::invalid_argument, {reason});
        check_error(job.error_of_save(model.checkpoint), Errc::invalid_argument, {reason});
    }
    CHECK(!fs::exists(job.root / "pruned"));
}

TEST_CASE("a sound link is followed, also to a folder that has no checkpoint yet") {
    CheckpointJob job;
    job.once([&] {
        fs::create_directory(job.root / "scratch");
        fs::create_symlink("scratch", job.root / "run");
    });
    const Model model(job.world, 1);
    CHECK(job.load(model.checkpoint) == std::nullopt);
    job.save(model.checkpoint, 1);
    job.folder = job.root / "scratch" / "latest" / "";
    job.check_saved(1);
}

TEST_CASE("a link that is pointed elsewhere during a load gives the old or the new checkpoint") {
    CheckpointJob job;
    for (const int step : {0, 1}) {
        job.folder = job.root / std::to_string(step);
        job.save(Model(job.world, step).checkpoint, step);
    }
    job.folder = job.root / "latest";
    // Each turn links to a fresh copy of one of the two, and prunes the copy before.
    const auto repoint = [&](int turn) {
        const std::string copy = "copy " + std::to_string(turn);
        fs::copy(job.root / std::to_string(turn % 2), job.root / copy);
        fs::create_symlink(copy, job.root / "next");
        fs::rename(job.root / "next", job.folder);
        fs::remove_all(job.root / ("copy " + std::to_string(turn - 1)));
    };
    job.once([&] { repoint(0); });
    const std::jthread pruner([&](const std::stop_token& stop) {
        for (int turn = 1; job.rank == 0 && turn < 2000 && !stop.stop_requested(); ++turn) {
            repoint(turn);
            pause_for(std::chrono::milliseconds(2));
        }
    });
    for (int load = 0; load < 10; ++load) {
        const Model model(job.world, 1000);
        const std::int64_t step = job.load(model.checkpoint).value_or(-1);
        CHECK(model.is_of_step(job.world, step, job.size));
        CHECK(job.world.allreduce_value(step).get() == job.size * step);
    }
}
