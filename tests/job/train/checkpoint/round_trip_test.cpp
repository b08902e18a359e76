#include "job/train/checkpoint/scene.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a folder that is missing or empty has no checkpoint") {
    Scene scene;
    const Model model(scene.world, 1);
    CHECK(scene.load(model.checkpoint) == std::nullopt);
    scene.once([&] { fs::create_directories(scene.folder); });
    CHECK(scene.load(model.checkpoint) == std::nullopt);
    CHECK(model.is_of_step(scene.world, 1, scene.size));
}

TEST_CASE("a checkpoint loads on any number of ranks") {
    Scene scene;
    for (int savers = 1; savers <= scene.size; ++savers) {
        if (scene.rank < savers) scene.save(Model(scene.first_ranks(savers), savers).checkpoint, savers);
        scene.world.barrier().get();
        for (int loaders = scene.rank + 1; loaders <= scene.size; ++loaders) {
            const ProcessSet set = scene.first_ranks(loaders);
            const Model model(set, 1000);
            CHECK(scene.load(model.checkpoint) == savers);
            CHECK(model.is_of_step(set, savers, savers));
        }
        scene.world.barrier().get();
    }
}

TEST_CASE("large shards may be cut anywhere, be empty, and lie in any order") {
    Scene scene;
    constexpr std::size_t width = 100'003;
    const auto add = [&](Checkpoint& checkpoint, std::vector<int>& rows, std::size_t first) {
        checkpoint.add_shard("rows", shaped(rows, rows.size() / width, width), first, 9);
    };
    const Share before = std::array<Share, 4>{{{8, 1}, {3, 0}, {0, 7}, {7, 1}}}.at(scene.rank);
    std::vector<int> saved = counting<int>(before.count * width, before.offset * width);
    Checkpoint writer(scene.world);
    add(writer, saved, before.offset);
    scene.save(writer, -5);

    const Share after = std::array<Share, 4>{{{9, 0}, {2, 7}, {1, 1}, {0, 1}}}.at(scene.rank);
    std::vector<int> loaded(after.count * width);
    Checkpoint reader(scene.world);
    add(reader, loaded, after.offset);
    CHECK(scene.load(reader) == -5);
    CHECK(loaded == counting<int>(after.count * width, after.offset * width));
}

TEST_CASE("sharers get the copy of the set in their place, and outsiders that of an outsider") {
    Scene scene;
    const ProcessSet halves = scene.world.split(scene.rank % 2).get();
    std::vector<int> head(2 + scene.rank % 2, scene.rank % 2);
    std::array extra{scene.rank == 1 || scene.rank == 2 ? 12 : scene.rank};
    Checkpoint writer(scene.world);
    writer.add("head", head, halves);
    writer.add("extra", extra, scene.world.subset({1, 2}));
    scene.save(writer, 1);

    const int place = std::array{0, 0, 1, 2}.at(scene.rank);
    std::vector<int> new_head(2 + place % 2, -1);
    extra = {-1};
    Checkpoint reader(scene.world);
    reader.add("extra", extra, scene.world.subset({3}));
    reader.add("head", new_head, scene.world.split(place).get());
    CHECK(scene.load(reader) == 1);
    CHECK(new_head == std::vector<int>(2 + place % 2, place % 2));
    CHECK(extra[0] == std::array{0, 3, 0, 12}.at(scene.rank));
}

TEST_CASE("what all share is written once, and may be loaded as each member's own") {
    Scene scene;
    std::vector<float> weights = counting<float>(1000, 0);
    Checkpoint writer(scene.world);
    writer.add("weights", weights);
    scene.save(writer, 1);
    CHECK(scene.files().size() == 2);
    CHECK(fs::file_size(scene.file_of(0)) < 4100);

    std::vector<float> loaded(1000);
    Checkpoint reader(scene.world);
    reader.add_own("weights", loaded);
    CHECK(scene.load(reader) == 1);
    CHECK(loaded == weights);
}

TEST_CASE("any text is a name, and any trivially copyable type an element") {
    Scene scene;
    struct Point {
        float x, y, z;
    };
    const std::vector<std::string> names{"../../up", "/", "a\"b\\c\n", std::string("a\0b", 3), "größe €", "checksum"};
    std::vector<Point> points(names.size());
    std::vector<float> nothing;
    Checkpoint checkpoint(scene.world);
    for (std::size_t index = 0; index < names.size(); ++index) {
        points[index].z = static_cast<float>(index);
        checkpoint.add(names[index], std::span(&points[index], 1));
    }
    checkpoint.add_own("nothing", nothing);
    checkpoint.add_shard("no rows", shaped(nothing, 0, 3), 0, 0);
    scene.save(checkpoint, 1);
    std::ranges::fill(points, Point{-1, -1, -1});
    CHECK(scene.load(checkpoint) == 1);
    for (std::size_t index = 0; index < names.size(); ++index) CHECK(points[index].z == index);
    CHECK(std::distance(fs::recursive_directory_iterator(scene.root), {}) == 3 + scene.size);
}

TEST_CASE("a checkpoint of no tensors keeps the step") {
    Scene scene;
    const Checkpoint checkpoint(scene.world);
    scene.save(checkpoint, INT64_MAX);
    CHECK(scene.load(checkpoint) == INT64_MAX);
}

TEST_CASE("a save clears debris and the older checkpoint, and nothing else") {
    Scene scene;
    scene.save(Model(scene.world, 1).checkpoint, 1);
    const std::array debris{"tutti-0123456789abcdef-step-3.draft",
                            "tutti-0123456789abcdef-step--3.rank-12.safetensors"};
    const std::array others{"notes", "model.safetensors", "tutti-best-step-3.rank-0.safetensors",
                            "tutti-0123456789abcdef-step-3.rank-0.safetensors.copy"};
    scene.once([&] {
        for (const char* name : debris) std::ofstream(scene.folder / name) << "text";
        for (const char* name : others) std::ofstream(scene.folder / name) << "text";
    });
    scene.save(Model(scene.world, 2).checkpoint, 2);
    CHECK(scene.files().size() == 1 + scene.size + others.size());
    for (const char* name : others) CHECK(text_of(scene.folder / name) == "text");
    scene.check_saved(2);
}

TEST_CASE("a trainer's own state is loaded where it was both saved and added, and is optional otherwise") {
    Scene scene;
    std::array saved{7};
    Model writer(scene.world, 1);
    writer.checkpoint.add("__trainer__/both", saved);
    writer.checkpoint.add_own("__trainer__/only saved", saved);
    scene.save(writer.checkpoint, 1);
    scene.check_saved(1);

    std::array both{0};
    std::array only_added{3};
    Model reader(scene.world, 50);
    reader.checkpoint.add("__trainer__/both", both);
    reader.checkpoint.add("__trainer__/only added", only_added);
    CHECK(scene.load(reader.checkpoint) == 1);
    CHECK(both[0] == 7);
    CHECK(only_added[0] == 3);
}

TEST_CASE("copies that no member takes are logged once, by name") {
    Scene scene;
    std::array value{1};
    const auto checkpoint_on = [&](const ProcessSet& set) {
        Checkpoint checkpoint(set);
        checkpoint.add("weights", value);
        checkpoint.add("head", value, set.split(set.rank() / 2).get());
        checkpoint.add_own("noise", value);
        return checkpoint;
    };
    scene.save(checkpoint_on(scene.world), 1);
    for (const auto& [loaders, names] :
         {std::pair{4, ""}, {3, R"(of "noise" than)"}, {2, R"(of "head", "noise" than)"}}) {
        if (scene.rank >= loaders) break;
        const Logged log;
        CHECK(scene.load(checkpoint_on(scene.first_ranks(loaders))) == 1);
        CHECK(log.count("checkpoint in") == (scene.rank == 0 && loaders < 4 ? 1 : 0));
        if (loaders < 4) CHECK(log.count(names) == log.count("checkpoint in"));
    }
}
