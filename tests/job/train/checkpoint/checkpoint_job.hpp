// What the tests of checkpoints share.
#pragma once

#include <tutti/train/checkpoint.hpp>

#include <numeric>
#include <set>
#include <sstream>

#include "support/job.hpp"
#include "support/logged.hpp"

namespace tutti::test {

namespace fs = std::filesystem;
using train::Checkpoint;

template <class T>
std::vector<T> counting(std::size_t count, std::size_t first) {
    std::vector<T> values(count);
    std::iota(values.begin(), values.end(), static_cast<T>(first));
    return values;
}

inline std::string text_of(const fs::path& file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }

/// A tensor of each kind. Its values tell the `step` and where they belong.
struct Model {
    static constexpr std::size_t rows = 5;

    Model(const ProcessSet& set, std::size_t step)
        : share(set.share_of(rows)),
          weights(counting<float>(6, step)),
          state(counting<std::int64_t>(2, step + 10UL * set.rank())),
          classes(counting<double>(2 * share.count, step + 2 * share.offset)),
          checkpoint(set) {
        checkpoint.add("weights", shaped(weights, 2, 3));
        checkpoint.add_own("state", state);
        checkpoint.add_shard("classes", shaped(classes, share.count, 2), share.offset, rows);
    }

    bool is_of_step(const ProcessSet& set, std::size_t step, int saving_ranks) const {
        return weights == counting<float>(6, step) &&
               state == counting<std::int64_t>(2, step + 10UL * (set.rank() % saving_ranks)) &&
               classes == counting<double>(2 * share.count, step + 2 * share.offset);
    }

    Share share;
    std::vector<float> weights;
    std::vector<std::int64_t> state;
    std::vector<double> classes;
    Checkpoint checkpoint;
};

/// A job with a folder that does not exist yet.
template <class AnyJob = Job>
struct BasicCheckpointJob : AnyJob {
    BasicCheckpointJob() {
        std::string pattern = fs::temp_directory_path() / "tutti-checkpoint-XXXXXX";
        if (this->rank == 0) REQUIRE(::mkdtemp(pattern.data()) != nullptr);
        root = this->world.broadcast_value(pattern).get();
        folder = root / "run" / "latest";
    }

    ~BasicCheckpointJob() {
        this->world.barrier().get();
        if (this->rank == 0) fs::remove_all(root);
    }

    void save(const Checkpoint& checkpoint, std::int64_t step, train::SaveOptions options = {}) {
        this->runtime.run(checkpoint.save(folder, step, options));
    }
    std::optional<std::int64_t> load(const Checkpoint& checkpoint) {
        return this->runtime.run(checkpoint.load(folder));
    }
    Error error_of_save(const Checkpoint& checkpoint) {
        return error_of([&] { save(checkpoint, 99); });
    }
    Error error_of_load(const Checkpoint& checkpoint) {
        return error_of([&] { load(checkpoint); });
    }

    /// Checks that the folder has the `Model` that all ranks saved.
    void check_saved(std::size_t step) {
        const Model model(this->world, 1000);
        CHECK(load(model.checkpoint) == step);
        CHECK(model.is_of_step(this->world, step, this->size));
    }

    ProcessSet first_ranks(int count) const { return this->world.subset(counting<int>(count, 0)); }

    /// Rank 0 does it while the others wait.
    template <class Action>
    void once(Action action) const {
        this->world.barrier().get();
        if (this->rank == 0) action();
        this->world.barrier().get();
    }

    std::set<fs::path> files() const {
        std::set<fs::path> found{fs::directory_iterator(folder), fs::directory_iterator()};
        this->world.barrier().get();
        return found;
    }

    fs::path manifest() const { return folder / "tutti-checkpoint.json"; }

    fs::path file_of(int writer) const {
        for (const fs::path& file : files()) {
            if (file.native().ends_with(".rank-" + std::to_string(writer) + ".safetensors")) return file;
        }
        FAIL("there is no such file");
        return {};
    }

    fs::path root;
    fs::path folder;
};

using CheckpointJob = BasicCheckpointJob<>;

}  // namespace tutti::test
