// Trains a small GPT on the bytes of a text, with LibTorch. `--help` lists the flags.
//
//     tutti run -n 2 gpt
//     tutti run -n 4 gpt --text book.txt --precision bfloat16 --sharding gradients
#include "gpt.hpp"

#include <tutti/torch.hpp>
#include <tutti/train.hpp>
#include <tutti/tutti.hpp>

#include <ATen/Parallel.h>
#include <torch/optim/adamw.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "common/blas.hpp"
#include "common/cores.hpp"
#include "common/flags.hpp"
#include "common/text.hpp"

namespace {

using example::Gpt;
using example::GptFlags;
using tutti::ProcessSet;

/// The text in rows of a context and one more token. Every 20th row is held out.
struct Corpus {
    explicit Corpus(const GptFlags& flags) {
        const std::size_t least = (flags.batch + 20) * 20 / 19 * (flags.context + 1);
        std::string text = example::read_text(flags.text, least);
        const auto rows = std::ssize(text) / (flags.context + 1);
        const torch::Tensor all = torch::from_blob(text.data(), {rows, flags.context + 1}, torch::kUInt8);
        const torch::Tensor is_held_out = torch::arange(rows).remainder(20) == 19;
        training = all.index({~is_held_out});
        validation = all.index({is_held_out});
    }

    torch::Tensor training;
    torch::Tensor validation;
};

/// It rises for the first 5% of the steps, and falls to zero.
double learning_rate(const GptFlags& flags, std::int64_t step) {
    const double done = static_cast<double>(step) / static_cast<double>(flags.steps + 1);
    return flags.learning_rate * std::min(done / 0.05, (1 - done) / 0.95);
}

/// The mean for a token. Each rank takes its share of the rows.
tutti::Task<double> validation_loss(ProcessSet world, const Gpt& model, torch::Tensor rows) {
    const tutti::Share share = world.share_of(rows.size(0));
    double sum = 0;
    for (std::size_t done = 0; done < share.count; done += 32) {
        const auto count = static_cast<std::int64_t>(std::min<std::size_t>(32, share.count - done));
        sum += model.loss(rows.narrow(0, static_cast<std::int64_t>(share.offset + done), count).to(torch::kInt64))
                   .item<double>();
    }
    co_await world.allreduce(std::span(&sum, 1));
    co_return sum / static_cast<double>(rows.size(0) * (rows.size(1) - 1));
}

/// The model continues the start of a held-out row.
std::string sample(const Gpt& model, const Corpus& corpus, std::int64_t context) {
    const torch::NoGradGuard no_gradient;
    torch::Tensor tokens = corpus.validation.slice(0, 0, 1).slice(1, 0, 1).to(torch::kInt64);
    std::string text;
    while (text.size() < 400) {
        const torch::Tensor next = (model.forward(tokens).select(1, -1) / 0.7).softmax(-1).multinomial(1);
        tokens = torch::cat({tokens, next}, 1).slice(1, -context);
        const int byte = next.item<int>();
        text += std::iscntrl(byte) != 0 && byte != '\n' ? ' ' : static_cast<char>(byte);
    }
    return text;
}

tutti::Task<> train(ProcessSet world, const GptFlags& flags, const Corpus& corpus, tutti::train::Elastic* elastic) {
    const std::vector<example::Cores> cores = co_await world.allgather_value(example::cores_of_this_process());
    at::set_num_threads(1);  // LibTorch's threads and OpenBLAS's would spin on each other's cores
    example::limit_blas_threads(example::fair_thread_count(cores, world.rank()));
    if (world.rank() == 0) std::puts(example::describe_blas().c_str());
    torch::manual_seed(flags.seed);
    Gpt model(flags.context, flags.layers, flags.heads * example::head_width);
    if (flags.precision == tutti::ElementType::bfloat16) model.to(torch::kBFloat16);
    if (flags.precision == tutti::ElementType::float16) model.to(torch::kFloat16);

    torch::optim::AdamW optimizer(model.parameters(), torch::optim::AdamWOptions().betas({0.9, 0.99}));
    const auto update = [&](std::int64_t step) {
        optimizer.param_groups().front().options().set_lr(learning_rate(flags, step));
        optimizer.step();
    };
    tutti::train::DataParallel trainer(world, model, {&optimizer}, update, flags.strategy);
    co_await trainer.start();
    if (elastic != nullptr) co_await elastic->restore(trainer, flags.checkpoint);
    if (elastic == nullptr && !flags.checkpoint.empty()) co_await trainer.load(flags.checkpoint);
    if (world.rank() == 0 && trainer.batches() > 0) std::printf("resuming after step %ld\n", trainer.batches());

    const auto samples = static_cast<std::size_t>(corpus.training.size(0));
    const tutti::train::Sampler sampler(
        world, {.samples = samples, .batch = flags.batch, .seed = flags.seed, .drop_last = true});
    const double tokens_of_a_rank = static_cast<double>(flags.batch * flags.context) / world.size();
    auto last_time = std::chrono::steady_clock::now();
    double losses = 0;  // since the last line of progress
    for (int unreported = 1; trainer.batches() < flags.steps; ++unreported) {
        const std::int64_t step = trainer.batches() + 1;
        const std::vector<std::size_t> mine = sampler.indices(step - 1);
        const torch::Tensor indices = torch::tensor(std::vector<std::int64_t>(mine.begin(), mine.end()), torch::kInt64);
        tutti::train::StepReport report{.learning_rate = learning_rate(flags, step)};
        for (const torch::Tensor& part : indices.tensor_split(flags.strategy.accumulation)) {
            if (part.numel() > 0) {
                const torch::Tensor loss =
                    model.loss(corpus.training.index({part}).to(torch::kInt64)) / tokens_of_a_rank;
                (loss * trainer.loss_scale()).backward();
                report.loss += loss.item<double>();
            }
            co_await trainer.step(report);
        }
        losses += report.loss;
        if (world.rank() == 0 && (step % 100 == 0 || step == flags.steps)) {
            const auto now = std::chrono::steady_clock::now();
            const double seconds = std::chrono::duration<double>(now - std::exchange(last_time, now)).count();
            std::printf("step %5ld/%ld  loss on rank 0 %.4f  %.2f steps/s\n", step, flags.steps, losses / unreported,
                        unreported / seconds);
            std::fflush(stdout);
            losses = unreported = 0;
        }
        if (elastic != nullptr && step % 20 == 0) co_await elastic->commit();
        if (!flags.checkpoint.empty() && (step % flags.checkpoint_every == 0 || step == flags.steps))
            co_await trainer.save(flags.checkpoint, {.background = flags.background});
    }
    co_await trainer.join();
    co_await trainer.finish_saving();

    const double loss = co_await validation_loss(world, model, corpus.validation);
    if (world.rank() != 0) co_return;
    if (trainer.skipped_steps() > 0) std::printf("%ld steps were skipped\n", trainer.skipped_steps());
    std::printf("validation loss %.4f\n", loss);
    if (std::isfinite(loss)) std::printf("\n%s\n", sample(model, corpus, flags.context).c_str());
}

tutti::Task<> run(ProcessSet world, const GptFlags& flags) {
    const Corpus corpus(flags);
    if (!flags.elastic) co_return co_await train(world, flags, corpus, nullptr);
    const auto body = [&](tutti::train::Elastic& elastic) { return train(elastic.set(), flags, corpus, &elastic); };
    co_await tutti::train::run_elastic(world, body);
}

}  // namespace

int main(int count, char** arguments) {
    GptFlags flags;
    if (const std::optional<example::EarlyExit> exit = example::parse_flags(count, arguments, flags)) {
        std::fputs(exit->text.c_str(), exit->status == 0 ? stdout : stderr);
        return exit->status;
    }
    tutti::Config config;
    if (flags.encrypt) config.encrypt = true;
    return tutti::run(config, run, flags);
}
