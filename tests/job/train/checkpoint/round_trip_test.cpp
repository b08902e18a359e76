#include <complex>

#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a folder that is missing or empty has no checkpoint") {
    CheckpointJob job;
    const Model model(job.world, 1);
    CHECK(job.load(model.checkpoint) == std::nullopt);
    job.once([&] { fs::create_directories(job.folder); });
    CHECK(job.load(model.checkpoint) == std::nullopt);
    CHECK(model.is_of_step(job.world, 1, job.size));
}

TEST_CASE("a checkpoint loads on any number of ranks") {
    CheckpointJob job;
    for (int savers = 1; savers <= job.size; ++savers) {
        if (job.rank < savers) job.save(Model(job.first_ranks(savers), savers).checkpoint, savers);
        job.world.barrier().get();
        for (int loaders = job.rank + 1; loaders <= job.size; ++loaders) {
            const ProcessSet set = job.first_ranks(loaders);
            const Model model(set, 1000);
            CHECK(job.load(model.checkpoint) == savers);
            CHECK(model.is_of_step(set, savers, savers));
        }
        job.world.barrier().get();
    }
}

TEST_CASE("large shards may be cut anywhere, be empty, and lie in any order") {
    CheckpointJob job;
    constexpr std::size_t width = 100'003;
    const auto add = [&](Checkpoint& checkpoint, std::vector<int>& rows, std::size_t first) {
        checkpoint.add_shard("rows", shaped(rows, rows.size() / width, width), first, 9);
    };
    const Share before = std::array<Share, 4>{{{8, 1}, {3, 0}, {0, 7}, {7, 1}}}.at(job.rank);
    std::vector<int> saved = counting<int>(before.count * width, before.offset * width);
    Checkpoint writer(job.world);
    add(writer, saved, before.offset);
    job.save(writer, -5);

    const Share after = std::array<Share, 4>{{{9, 0}, {2, 7}, {1, 1}, {0, 1}}}.at(job.rank);
    std::vector<int> loaded(after.count * width);
    Checkpoint reader(job.world);
    add(reader, loaded, after.offset);
    CHECK(job.load(reader) == -5);
    CHECK(loaded == counting<int>(after.count * width, after.offset * width));
}

TEST_CASE_TEMPLATE("flat shards and a whole tensor of any shape load into each other", T, float, std::complex<float>) {
    CheckpointJob job;
    const std::vector<T> values{1, 2, 3, 4, 5, 6};
    for (int sharders = 1; sharders <= job.size; ++sharders) {
        const ProcessSet set = job.first_ranks(sharders);
        const auto in_shards = [&](std::vector<T>& elements, std::size_t first) {
            Checkpoint checkpoint(set);
            checkpoint.add_shard("moments", elements, first, values.size());
            return checkpoint;
        };
        // Rank 1 has no element, and a null pointer.
        const std::size_t begin = std::array{0, 4, 4, 5, 6}.at(job.rank);
        const std::size_t end = job.rank + 1 < sharders ? std::array{4, 4, 5, 6}.at(job.rank) : 6;
        std::vector<T> share(values.begin() + begin, values.begin() + end);
        if (set.included()) job.save(in_shards(share, begin), 2L * sharders);
        job.world.barrier().get();

        std::vector<T> whole(values.size());
        Checkpoint unsharded(job.world);
        unsharded.add("moments", shaped(whole, 2, 3));
        CHECK(job.load(unsharded) == 2 * sharders);
        CHECK(whole == values);
        job.save(unsharded, 2L * sharders + 1);

        if (!set.included()) continue;
        const Logged log;
        std::vector<T> loaded(share.size());
        CHECK(job.load(in_shards(loaded, begin)) == 2 * sharders + 1);
        CHECK(loaded == share);
        CHECK(log.count("dropped") == 0);
    }
}

TEST_CASE("shards of rows load into a whole tensor of the same shape") {
    CheckpointJob job;
    Model sharded(job.world, 1);
    job.save(sharded.checkpoint, 1);
    std::vector<double> classes(2 * Model::rows);
    Checkpoint whole(job.world);
    whole.add("weights", shaped(sharded.weights, 2, 3));
    whole.add_own("state", sharded.state);
    whole.add("classes", shaped(classes, Model::rows, 2));
    CHECK(job.load(whole) == 1);
    CHECK(classes == counting<double>(classes.size(), 1));
    job.save(whole, 2);
    const Model again(job.world, 1000);
    CHECK(job.load(again.checkpoint) == 2);
    CHECK(again.is_of_step(job.world, 1, job.size));
}

TEST_CASE("sharers get the copy of the set in their place, and outsiders that of an outsider") {
    CheckpointJob job;
    const ProcessSet halves = job.world.split(job.rank % 2).get();
    std::vector<int> head(2 + job.rank % 2, job.rank % 2);
    std::array extra{job.rank == 1 || job.rank == 2 ? 12 : job.rank};
    Checkpoint writer(job.world);
    writer.add("head", head, halves);
    writer.add("extra", extra, job.world.subset({1, 2}));
    job.save(writer, 1);

    const int place = std::array{0, 0, 1, 2}.at(job.rank);
    std::vector<int> new_head(2 + place % 2, -1);
    extra = {-1};
    Checkpoint reader(job.world);
    reader.add("extra", extra, job.world.subset({3}));
    reader.add("head", new_head, job.world.split(place).get());
    CHECK(job.load(reader) == 1);
    CHECK(new_head == std::vector<int>(2 + place % 2, place % 2));
    CHECK(extra[0] == std::array{0, 3, 0, 12}.at(job.rank));
}

TEST_CASE("what all share is written once, and may be loaded as each member's own") {
    CheckpointJob job;
    std::vector<float> weights = counting<float>(1000, 0);
    Checkpoint writer(job.world);
    writer.add("weights", weights);
    job.save(writer, 1);
    CHECK(job.files().size() == 2);
    CHECK(fs::file_size(job.file_of(0)) < 4100);

    std::vector<float> loaded(1000);
    Checkpoint reader(job.world);
    reader.add_own("weights", loaded);
    CHECK(job.load(reader) == 1);
    CHECK(loaded == weights);
}

TEST_CASE("any text is a name, and any trivially copyable type an element") {
    CheckpointJob job;
    struct Point {
        float x, y, z;
    };
    const std::vector<std::string> names{"../../up", "/", "a\"b\\c\n", std::string("a\0b", 3), "größe €", "checksum"};
    std::vector<Point> points(names.size());
    std::vector<float> nothing;
    Checkpoint checkpoint(job.world);
    for (std::size_t index = 0; index < names.size(); ++index) {
        points[index].z = static_cast<float>(index);
        checkpoint.add(names[index], std::span(&points[index], 1));
    }
    checkpoint.add_own("nothing", nothing);
    checkpoint.add_shard("no rows", shaped(nothing, 0, 3), 0, 0);
    job.save(checkpoint, 1);
    std::ranges::fill(points, Point{-1, -1, -1});
    CHECK(job.load(checkpoint) == 1);
    for (std::size_t index = 0; index < names.size(); ++index) CHECK(points[index].z == index);
    CHECK(std::distance(fs::recursive_directory_iterator(job.root), {}) == 3 + job.size);
}

TEST_CASE("8-bit floats have their own dtypes, and complex numbers are stored as any other struct is") {
    CheckpointJob job;
    std::array narrow{float8_e4m3fn(448)};
    std::array wide{float8_e5m2(-3)};
    std::array<std::array<float, 2>, 1> pairs{{{1, 2}}};
    Checkpoint writer(job.world);
    writer.add("narrow", narrow);
    writer.add("wide", wide);
    writer.add("complex", pairs);  // as version 1.0 stored a std::complex<float>
    job.save(writer, 1);
    for (const char* dtype : {"F8_E4M3", "F8_E5M2"}) CHECK(text_of(job.manifest()).find(dtype) != std::string::npos);

    narrow = {};
    wide = {};
    std::array<std::complex<float>, 1> numbers{};
    Checkpoint reader(job.world);
    reader.add("narrow", narrow);
    reader.add("wide", wide);
    reader.add("complex", numbers);
    CHECK(job.load(reader) == 1);
    CHECK(static_cast<float>(narrow[0]) == 448);
    CHECK(static_cast<float>(wide[0]) == -3);
    CHECK(numbers[0] == std::complex<float>(1, 2));
}

TEST_CASE("a checkpoint of no tensors keeps the step") {
    CheckpointJob job;
    const Checkpoint checkpoint(job.world);
    job.save(checkpoint, INT64_MAX);
    CHECK(job.load(checkpoint) == INT64_MAX);
}

TEST_CASE("a save clears leftovers and the older checkpoint, and nothing else") {
    CheckpointJob job;
    job.save(Model(job.world, 1).checkpoint, 1);
    const std::array leftovers{"tutti-0123456789abcdef-step-3.draft",
                               "tutti-0123456789abcdef-step--3.rank-12.safetensors"};
    const std::array others{"notes", "model.safetensors", "tutti-best-step-3.rank-0.safetensors",
                            "tutti-0123456789abcdef-step-3.rank-0.safetensors.copy"};
    job.once([&] {
        for (const char* name : leftovers) std::ofstream(job.folder / name) << "text";
        for (const char* name : others) std::ofstream(job.folder / name) << "text";
    });
    job.save(Model(job.world, 2).checkpoint, 2);
    CHECK(job.files().size() == 1 + job.size + others.size());
    for (const char* name : others) CHECK(text_of(job.folder / name) == "text");
    job.check_saved(2);
}

TEST_CASE("a trainer's own state is loaded where it was both saved and added, and is optional otherwise") {
    CheckpointJob job;
    std::array saved{7};
    Model writer(job.world, 1);
    writer.checkpoint.add("__trainer__/both", saved);
    writer.checkpoint.add_own("__trainer__/only saved", saved);
    job.save(writer.checkpoint, 1);
    job.check_saved(1);

    std::array both{0};
    std::array only_added{3};
    Model reader(job.world, 50);
    reader.checkpoint.add("__trainer__/both", both);
    reader.checkpoint.add("__trainer__/only added", only_added);
    CHECK(job.load(reader.checkpoint) == 1);
    CHECK(both[0] == 7);
    CHECK(only_added[0] == 3);
}

TEST_CASE("copies that no member takes are logged once, by name") {
    CheckpointJob job;
    std::array weights{1};
    std::array head{1};
    std::array noise{1};
    const auto checkpoint_on = [&](const ProcessSet& set) {
        Checkpoint checkpoint(set);
        checkpoint.add("weights", weights);
        checkpoint.add("head", head, set.split(set.rank() / 2).get());
        checkpoint.add_own("noise", noise);
        return checkpoint;
    };
    job.save(checkpoint_on(job.world), 1);
    for (const auto& [loaders, names] :
         {std::pair{4, ""}, {3, R"(of "noise" than)"}, {2, R"(of "head", "noise" than)"}}) {
        if (job.rank >= loaders) break;
        const Logged log;
        CHECK(job.load(checkpoint_on(job.first_ranks(loaders))) == 1);
        CHECK(log.count("checkpoint in") == (job.rank == 0 && loaders < 4 ? 1 : 0));
        if (loaders < 4) CHECK(log.count(names) == log.count("checkpoint in"));
    }
}

TEST_CASE("a save goes on while another task keeps the loop busy") {
    CheckpointJob job;
    const Model model(job.world, 1);
    const auto hold_loop = [](std::function<bool()> until) -> Task<> {
        CHECK(comes_true(std::move(until)));
        co_return;
    };
    const auto is_saved = [&] { return fs::exists(job.manifest()); };
    job.runtime.run(when_all(model.checkpoint.save(job.folder, 1), hold_loop(is_saved)));
    job.check_saved(1);
}

TEST_CASE("destroying a save that waits for the other members fails their saves") {
    CheckpointJob job;
    const Model model(job.world, 1);
    if (job.rank == 0) {
        Runtime leaving({.rank = 0, .size = 1});
        leaving.spawn(model.checkpoint.save(job.folder, 1));
        leaving.run(sleep_for(std::chrono::milliseconds(1)));
    }
    job.world.barrier().get();
    check_error(job.error_of_save(model.checkpoint), Errc::aborted, {"a task was destroyed"});
}
