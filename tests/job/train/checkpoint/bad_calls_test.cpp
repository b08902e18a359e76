#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <functional>

#include "job/train/checkpoint/checkpoint_job.hpp"

using namespace tutti;
using namespace tutti::test;

TEST_CASE("a bad tensor on one member fails the calls of all, and nothing else") {
    CheckpointJob job;
    job.save(Model(job.world, 1).checkpoint, 1);
    std::array<float, 4> values{};
    const auto check = [&](std::string_view reason, const std::function<void(Checkpoint&)>& add) {
        Model model(job.world, 2);
        if (job.rank == 2) add(model.checkpoint);
        const Error error = job.error_of_save(model.checkpoint);
        check_error(error, Errc::invalid_argument, {"cannot save", "rank 2", reason});
        CHECK(error.ranks() == std::vector{2});
        check_error(job.error_of_load(model.checkpoint), Errc::invalid_argument, {"cannot load", reason});
    };
    check("added twice", [&](Checkpoint& checkpoint) { checkpoint.add_own("weights", values); });
    for (const std::string& name : std::vector<std::string>{"", "\xff", "__metadata__", std::string(1025, 'x')}) {
        check("UTF-8", [&](Checkpoint& checkpoint) { checkpoint.add(name, values); });
    }
    check(R"("y" overlaps "x")", [&](Checkpoint& checkpoint) {
        checkpoint.add("x", values);
        checkpoint.add_own("y", std::span(values).last(1));
    });
    check("shape [3, 2]", [&](Checkpoint& checkpoint) { checkpoint.add("x", shaped(values, 3, 2)); });
    check("too large", [&](Checkpoint& checkpoint) { checkpoint.add("x", shaped(values, SIZE_MAX, 2)); });
    check("null", [&](Checkpoint& checkpoint) { checkpoint.add("x", Buffer(nullptr, 1, ElementType::int8)); });
    check("within 5", [&](Checkpoint& checkpoint) { checkpoint.add_shard("x", values, 2, 5); });
    job.check_saved(1);

    Checkpoint lone(job.world.subset({job.rank}));
    lone.add("x", values, job.world);
    check_error(job.error_of_save(lone), Errc::invalid_argument, {"not in the checkpoint's set"});
}

TEST_CASE("members that disagree are told how") {
    CheckpointJob job;
    const bool odd = job.is_last();
    std::array<float, 2> two{};
    std::array<int, 2> integers{};
    const auto check = [&](std::string_view reason, const std::function<void(Checkpoint&)>& add) {
        Checkpoint checkpoint(job.world);
        add(checkpoint);
        check_error(job.error_of_save(checkpoint), Errc::mismatch, {reason});
    };
    check("rank 0 added \"a\", but rank 3 did not", [&](Checkpoint& it) { it.add(odd ? "b" : "a", two); });
    check("int32 [2]", [&](Checkpoint& it) { it.add_own("a", odd ? Buffer(integers) : Buffer(two)); });
    check("float32 [1, 2]", [&](Checkpoint& it) { it.add("a", odd ? Buffer(shaped(two, 1, 2)) : Buffer(two)); });
    check("only 3 of them", [&](Checkpoint& it) { odd ? it.add_own("a", two) : it.add("a", two); });
    check("a shard of 9 rows", [&](Checkpoint& it) { it.add_shard("a", two, 2UL * job.rank, odd ? 9 : 8); });
    check("no member has row 8", [&](Checkpoint& it) { it.add_shard("a", two, 2UL * job.rank, 9); });
    check("no member has row 2", [&](Checkpoint& it) { it.add_shard("a", two, 3UL * job.rank, 11); });
    check("has it too", [&](Checkpoint& it) { it.add_shard("a", two, job.rank, 5); });

    const Model model(job.world, 1);
    check_error(error_of([&] { job.save(model.checkpoint, odd ? 2 : 1); }), Errc::mismatch,
                {"a save of step 2 on rank 3"});
    check_error(odd ? job.error_of_load(model.checkpoint) : job.error_of_save(model.checkpoint), Errc::mismatch,
                {"a load on rank 3"});
    check_error(error_of([&] { job.save(model.checkpoint, 1, {.overwrite = odd}); }), Errc::mismatch,
                {"a save of step 1 with overwrite on rank 3"});
    job.save(model.checkpoint, 1);
    job.check_saved(1);
}

TEST_CASE("the checkpoint of another model is refused before anything is loaded") {
    CheckpointJob job;
    job.save(Model(job.world, 1).checkpoint, 1);
    for (const std::string_view reason :
         {"\"bias\" was not saved", "\"weights\" was saved, but", "float32 [3, 2], but was saved as float32 [2, 3]",
          "int32 [2, 3]", "float64 [6, 2], but was saved as float64 [5, 2]", "each member's own", "int64 [1]"}) {
        std::array<std::int64_t, 6> weights{};
        std::array<float, 6> bias{};
        std::array<std::int64_t, 2> state{};
        const std::size_t rows = reason.starts_with("float64") ? 6 : 5;
        const Share share = job.world.share_of(rows);
        std::vector<double> classes(2 * share.count);

        Checkpoint checkpoint(job.world);
        checkpoint.add_shard("classes", shaped(classes, share.count, 2), share.offset, rows);
        const Buffer flat(weights.data(), 6, reason.starts_with("int32") ? ElementType::int32 : ElementType::float32);
        const std::size_t height = reason.starts_with("float32") ? 3 : 2;
        if (!reason.starts_with("\"weights")) checkpoint.add("weights", shaped(flat, height, 6 / height));
        if (reason.starts_with("\"bias")) checkpoint.add("bias", bias);
        if (reason.starts_with("each")) {
            checkpoint.add("state", state);
        } else {
            checkpoint.add_own("state", std::span(state).first(reason.starts_with("int64") && job.is_last() ? 1 : 2));
        }
        check_error(job.error_of_load(checkpoint), Errc::mismatch, {"another model", reason});
        CHECK(weights[0] == 0);
        CHECK(state[0] == 0);
        CHECK(classes[0] == 0);
    }
}

TEST_CASE("shards and whole tensors with other elements are refused") {
    CheckpointJob job;
    using Add = std::function<void(Checkpoint&)>;
    std::array<float, 8> floats{};
    std::array<int, 8> integers{};
    const auto check = [&](const Add& saved, const Add& wanted, std::string_view reason) {
        Checkpoint writer(job.world);
        saved(writer);
        job.save(writer, 1, {.overwrite = true});
        Checkpoint reader(job.world);
        wanted(reader);
        check_error(job.error_of_load(reader), Errc::mismatch, {reason});
        check_error(job.error_of_save(reader), Errc::mismatch, {"neither wrote nor loaded", reason});
    };
    const Add flat = [&](Checkpoint& it) { it.add_shard("a", std::span(floats).first(2), 2UL * job.rank, 8); };
    const Add rows = [&](Checkpoint& it) { it.add_shard("a", shaped(Buffer(floats).slice(0, 2), 1, 2), job.rank, 4); };
    const Add fewer = [&](Checkpoint& it) { it.add("a", std::span(floats).first(7)); };
    const Add of_integers = [&](Checkpoint& it) { it.add("a", integers); };
    const Add transposed = [&](Checkpoint& it) { it.add("a", shaped(floats, 2, 4)); };
    const Add own = [&](Checkpoint& it) { it.add_own("a", floats); };
    const Add halves = [&](Checkpoint& it) { it.add("a", floats, job.world.split(job.rank % 2).get()); };
    check(flat, fewer, "is the whole of float32 [7], but was saved as shards of float32 [8]");
    check(fewer, flat, "is in shards of float32 [8], but was saved as the whole of float32 [7]");
    check(flat, of_integers, "int32 [8]");
    check(of_integers, flat, "int32 [8]");
    check(rows, transposed, "shards of float32 [4, 2]");
    check(transposed, rows, "shards of float32 [4, 2]");
    check(own, flat, "each member's own");
    check(halves, flat, "several sets");
}

TEST_CASE("a full disk leaves the last checkpoint and no leftovers") {
    CheckpointJob job;
    job.save(Model(job.world, 1).checkpoint, 1);
    const auto files = job.files();
    const Model model(job.world, 2);
    // The second limit lets the tensors through, but not the manifest.
    for (const auto& [rank, bytes] : {std::pair{2, 100}, std::pair{0, 500}}) {
        rlimit usual{};
        ::getrlimit(RLIMIT_FSIZE, &usual);
        const rlimit tight{static_cast<rlim_t>(bytes), usual.rlim_max};
        if (job.rank == rank) ::setrlimit(RLIMIT_FSIZE, &tight);
        const Error error = job.error_of_save(model.checkpoint);
        ::setrlimit(RLIMIT_FSIZE, &usual);
        check_error(error, Errc::system, {"File too large", rank == 0 ? ".draft" : ".safetensors"});
        CHECK(error.ranks() == std::vector{rank});
        CHECK(job.files() == files);
        job.check_saved(1);
    }
    job.save(model.checkpoint, 2);
    job.check_saved(2);
}

TEST_CASE("a folder that cannot be made, has no name or is in use is refused") {
    CheckpointJob job;
    const Model model(job.world, 1);
    job.once([&] { std::ofstream(job.root / "run") << "a file"; });
    check_error(job.error_of_save(model.checkpoint), Errc::invalid_argument, {"/run\" is a file"});
    check_error(job.error_of_load(model.checkpoint), Errc::invalid_argument, {"/run\" is a file"});

    job.folder.clear();
    check_error(job.error_of_save(model.checkpoint), Errc::invalid_argument, {"empty"});

    job.folder = job.root;
    const int lock = ::open(job.folder.c_str(), O_RDONLY);
    job.once([&] { CHECK(::flock(lock, LOCK_EX) == 0); });
    check_error(job.error_of_save(model.checkpoint), Errc::invalid_argument, {"another save"});
    ::close(lock);
}

TEST_CASE("a member that does not see the folder is named") {
    CheckpointJob job;
    const Model model(job.world, 1);
    job.save(model.checkpoint, 1);
    const fs::path shared = job.folder;
    if (job.is_last()) job.folder = job.root;
    check_error(job.error_of_save(model.checkpoint), Errc::invalid_argument, {"rank 3", "file system"});
    check_error(job.error_of_load(model.checkpoint), Errc::invalid_argument, {"ranks 0 and 3", "file system"});
    job.folder = shared;
    job.check_saved(1);
}
