#include "job/train/checkpoint/scene.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a broken link anywhere in the path is named, by load and by save") {
    Scene scene;
    const Model model(scene.world, 1);
    scene.once([&] {
        fs::create_symlink("pruned", scene.root / "latest");
        fs::create_symlink("circle", scene.root / "circle");
    });
    for (const auto& [path, reason] : {std::pair{"latest", R"(/latest" is a broken link to "pruned")"},
                                       {"latest/", R"(/latest" is a broken link)"},
                                       {"latest/model/best", R"(/latest" is a broken link)"},
                                       {"circle", R"(/circle" is a broken link)"}}) {
        scene.folder = scene.root / path;
        check_error(scene.error_of_load(model.checkpoint), Errc::invalid_argument, {reason});
        check_error(scene.error_of_save(model.checkpoint), Errc::invalid_argument, {reason});
    }
    CHECK(!fs::exists(scene.root / "pruned"));
}

TEST_CASE("a sound link is followed, also to a folder that has no checkpoint yet") {
    Scene scene;
    scene.once([&] {
        fs::create_directory(scene.root / "scratch");
        fs::create_symlink("scratch", scene.root / "run");
    });
    const Model model(scene.world, 1);
    CHECK(scene.load(model.checkpoint) == std::nullopt);
    scene.save(model.checkpoint, 1);
    scene.folder = scene.root / "scratch" / "latest" / "";
    scene.check_saved(1);
}

TEST_CASE("a link that is pointed elsewhere during a load gives the old or the new checkpoint") {
    Scene scene;
    for (const int step : {0, 1}) {
        scene.folder = scene.root / std::to_string(step);
        scene.save(Model(scene.world, step).checkpoint, step);
    }
    scene.folder = scene.root / "latest";
    // Each turn links to a fresh copy of one of the two, and prunes the copy before.
    const auto repoint = [&](int turn) {
        const std::string copy = "copy " + std::to_string(turn);
        fs::copy(scene.root / std::to_string(turn % 2), scene.root / copy);
        fs::create_symlink(copy, scene.root / "next");
        fs::rename(scene.root / "next", scene.folder);
        fs::remove_all(scene.root / ("copy " + std::to_string(turn - 1)));
    };
    scene.once([&] { repoint(0); });
    const std::jthread pruner([&](const std::stop_token& stop) {
        for (int turn = 1; scene.rank == 0 && turn < 2000 && !stop.stop_requested(); ++turn) {
            repoint(turn);
            pause_for(std::chrono::milliseconds(2));
        }
    });
    for (int load = 0; load < 10; ++load) {
        const Model model(scene.world, 1000);
        const std::int64_t step = scene.load(model.checkpoint).value_or(-1);
        CHECK(model.is_of_step(scene.world, step, scene.size));
        CHECK(scene.world.allreduce_value(step).get() == scene.size * step);
    }
}
