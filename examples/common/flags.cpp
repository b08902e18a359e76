#include "flags.hpp"

#include <tutti/version.hpp>

#include <CLI/CLI.hpp>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <numbers>
#include <sstream>

namespace example {
namespace {

/// NaN passes CLI11's check of a range.
CLI::Validator real_range(double least, double most) {
    const auto check = [](const std::string& text) {
        return std::isnan(std::strtod(text.c_str(), nullptr)) ? "Not a number" : "";
    };
    return CLI::Range(least, most) & CLI::Validator(check, "");
}

template <class Value>
void add_choice(CLI::App& app, const std::string& flag, Value& value, const std::map<std::string, Value>& choices,
                const std::string& help) {
    const auto choose = [&value, choices](const std::string& word) { value = choices.at(word); };
    CLI::Option* const option = app.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
    for (const auto& [word, choice] : choices) {
        if (choice == value) option->default_str(word);
    }
}

void add_device_flag(CLI::App& app, std::vector<Device>& devices) {
    const std::map<std::string, std::vector<Device>> choices{{"cpu", {Device::cpu}},
                                                             {"cuda", {Device::cuda}},
                                                             {"opencl", {Device::opencl}},
                                                             {"mixed", {Device::cuda, Device::cpu}}};
    const auto choose = [&devices, choices](const std::vector<std::string>& words) {
        devices.clear();
        for (const std::string& word : words)
            devices.insert(devices.end(), choices.at(word).begin(), choices.at(word).end());
    };
    app.add_option_function<std::vector<std::string>>("--device", choose,
                                                      "Where the parameters and gradients are. The hosts take a list "
                                                      "such as opencl,cpu in turn; mixed means cuda,cpu")
        ->delimiter(',')
        ->check(CLI::IsMember(choices))
        ->default_str("cpu");
}

void add_training_flags(CLI::App& app, Flags& flags) {
    app.add_option("--data", flags.data, "Folder with the four IDX files, gzipped or not; rank 0 reads it");
    app.add_option("--hidden", flags.hidden, "Widths of the hidden layers, such as 512,256")
        ->delimiter(',')
        ->check(CLI::Range(1, 8192));
    auto* const epochs =
        app.add_option("--epochs", flags.epochs, "Passes over the training set")->check(CLI::Range(1, 1'000'000));
    app.add_option("--steps", flags.steps, "Batches to train on, in place of --epochs")
        ->check(CLI::Range(0, 1'000'000'000))
        ->excludes(epochs);
    app.add_option("--batch", flags.batch, "Samples in a step, on all ranks together")->check(CLI::Range(1, 65'536));
    app.add_option("--learning-rate", flags.learning_rate, "Its peak; by default 0.1, or less for a batch below 256")
        ->check(real_range(0, 10));
    app.add_option("--seed", flags.seed, "Decides the first weights and the order of the samples");
}

void add_loss_flags(CLI::App& app, tutti::train::ClassifierOptions& options) {
    const auto choose = [&options] { options.loss = tutti::train::Loss::arcface; };
    auto* const arcface = app.add_flag_callback("--arcface", choose, "Takes ArcFace as the loss, in place of softmax");
    app.add_option("--margin", options.margin, "ArcFace's, in radians")
        ->check(real_range(0, std::numbers::pi / 2))
        ->needs(arcface);
    app.add_option("--scale", options.scale, "ArcFace's")->check(real_range(0.001, 1000))->needs(arcface);
}

void add_strategy_flags(CLI::App& app, tutti::train::Strategy& strategy, bool has_classifier) {
    using tutti::Op;
    using tutti::train::Compression;
    using tutti::train::Mode;
    std::map<std::string, Mode> modes{{"allreduce", Mode::allreduce}, {"local-sgd", Mode::local_sgd}};
    if (has_classifier) modes["sharded-classifier"] = Mode::sharded_classifier;
    add_choice(app, "--strategy", strategy.mode, modes, "The mode in which the ranks work together");
    add_choice(app, "--op", strategy.op, {{"average", Op::average}, {"sum", Op::sum}, {"adasum", Op::adasum}},
               "How the ranks' gradients are combined");
    add_choice(app, "--compression", strategy.compression,
               {{"none", Compression::none},
                {"float16", Compression::float16},
                {"bfloat16", Compression::bfloat16},
                {"int8", Compression::int8},
                {"int4", Compression::int4}},
               "The type in which gradients, or with --outer the changes of the weights, travel");
    app.add_option("--bucket-bytes", strategy.bucket_bytes, "Gradients travel together until they fill this much")
        ->check(CLI::Range(0, 1 << 30));
    app.add_option("--lanes", strategy.lanes, "Buckets that travel side by side; 0 means the job's, or 2 with GPUs");
    app.add_option("--hierarchical", strategy.hierarchical, "Whether each host reduces first: on or off");
    app.add_option("--accumulation", strategy.accumulation, "Backward passes over which a step's batch is split");
    app.add_option("--predivide", strategy.predivide, "Gradients are divided by this before they are summed");
    app.add_option("--clip-norm", strategy.clip_norm, "Scales a longer gradient down to this norm");
    app.add_option("--period", strategy.period, "Local SGD: steps from one averaging to the next; by default 4");
    app.add_option("--warm-up", strategy.warm_up, "Local SGD: first steps that are each followed by an averaging");
    app.add_flag("--adaptive", strategy.adaptive, "Local SGD: lets the period follow the loss and the learning rate");

    const auto choose_outer = [&strategy](const std::vector<double>& numbers) {
        strategy.outer = {numbers.at(0), numbers.at(1)};
    };
    app.add_option_function<std::vector<double>>(
           "--outer", choose_outer,
           "Local SGD: an outer optimiser in place of the averaging, with a rate and a momentum")
        ->delimiter(',')
        ->expected(2)
        ->type_name("RATE,MOMENTUM");
    app.add_option("--fragments", strategy.fragments, "With --outer: parts of the model that take their steps in turn");
    app.add_option("--delay", strategy.delay,
                   "With --outer: steps for which a fragment travels while training goes on");
}

void add_saving_flags(CLI::App& app, Flags& flags) {
    app.add_option("--save", flags.save, "File for the trained weights, as raw 32-bit floats; rank 0 writes it");
    auto* const checkpoint =
        app.add_option("--checkpoint", flags.checkpoint, "Folder to save in and resume from; all ranks must see it");
    app.add_option("--checkpoint-every", flags.checkpoint_every, "Steps between checkpoints; by default an epoch")
        ->check(CLI::Range(1, 1'000'000'000))
        ->needs(checkpoint);
    app.add_option("--stop-after", flags.stop_after, "Breaks the run off after this step, to be resumed later")
        ->check(CLI::Range(1, 1'000'000'000))
        ->needs(checkpoint);
}

void add_elastic_flags(CLI::App& app, Flags& flags) {
    auto* const elastic =
        app.add_flag("--elastic", flags.elastic, "Goes on if ranks are lost; see tutti run --min-ranks");
    app.add_option("--commit-every", flags.commit_every, "Steps between the copies in memory that a loss goes back to")
        ->check(CLI::Range(1, 1'000'000'000))
        ->needs(elastic);
}

void add_gpt_flags(CLI::App& app, GptFlags& flags) {
    const CLI::Range positive(1, 1'000'000'000);
    app.add_option("--text", flags.text, "A text file, or a folder whose files end in .txt or have no extension");
    app.add_option("--layers", flags.layers, "Transformer blocks")->check(CLI::Range(1, 64));
    app.add_option("--heads", flags.heads, "Attention heads, of 32 features each")->check(CLI::Range(1, 64));
    app.add_option("--context", flags.context, "Bytes in a sequence")->check(CLI::Range(1, 4096));
    app.add_option("--steps", flags.steps, "Batches to train on")->check(positive);
    app.add_option("--batch", flags.batch, "Sequences in a step, on all ranks together")->check(CLI::Range(1, 65'536));
    app.add_option("--learning-rate", flags.learning_rate, "Its peak")->check(real_range(0, 1));
    app.add_option("--seed", flags.seed, "Decides the first weights and the order of the sequences");

    using tutti::train::Sharding;
    add_choice(app, "--precision", flags.precision,
               {{"float", tutti::ElementType::float32},
                {"bfloat16", tutti::ElementType::bfloat16},
                {"float16", tutti::ElementType::float16}},
               "The type of the parameters; with 16 bits, the master weights are float");
    add_choice(app, "--sharding", flags.strategy.sharding,
               {{"none", Sharding::none}, {"optimizer", Sharding::optimizer}, {"gradients", Sharding::gradients}},
               "What the ranks divide among themselves: ZeRO stage 0, 1 or 2");
    app.add_option("--loss-scale", flags.strategy.loss_scale, "The first; by default 65536 for float16, and else none");
    add_strategy_flags(app, flags.strategy, false);

    auto* const checkpoint =
        app.add_option("--checkpoint", flags.checkpoint, "Folder to save in and resume from; all ranks must see it");
    app.add_option("--checkpoint-every", flags.checkpoint_every, "Steps between checkpoints")
        ->check(positive)
        ->needs(checkpoint);
    app.add_flag("--background", flags.background, "Training goes on while a checkpoint is written")->needs(checkpoint);
    app.add_flag("--elastic", flags.elastic, "Goes on if ranks are lost; see tutti run --min-ranks");
    app.add_flag("--encrypt", flags.encrypt, "Encrypts data between hosts, even on a private network");
}

void prepare(CLI::App& app, std::string_view example) {
    app.set_version_flag("--version", app.get_name() + ", with tutti " + std::string(tutti::version()));
    app.footer("Example:\n  tutti run -n 4 " + app.get_name() + " " + std::string(example));
    app.option_defaults()->always_capture_default();
}

EarlyExit exit_for(const CLI::App& app, const CLI::ParseError& error) {
    std::ostringstream text;
    const int status = app.exit(error, text, text) == 0 ? 0 : usage_status;
    return {status, text.str()};
}

}  // namespace

std::optional<EarlyExit> parse_flags(int argc, char** argv, GptFlags& flags) {
    CLI::App app("Trains a small GPT on the bytes of a text.", std::filesystem::path(argv[0]).filename());
    prepare(app, "--strategy local-sgd --period 48 --outer 1,0.7 --compression int4");
    add_gpt_flags(app, flags);
    try {
        app.parse(argc, argv);
        if (flags.elastic && flags.strategy.mode == tutti::train::Mode::local_sgd && flags.checkpoint.empty())
            throw CLI::ValidationError("--elastic",
                                       "Needs --checkpoint under local SGD, whose ranks each have own weights");
    } catch (const CLI::ParseError& error) {
        return exit_for(app, error);
    }
    flags.strategy.mixed_precision = flags.precision != tutti::ElementType::float32;
    return std::nullopt;
}

std::optional<EarlyExit> parse_flags(const Program& program, int argc, char** argv, Flags& flags) {
    CLI::App app(std::string(program.purpose), std::filesystem::path(argv[0]).filename());
    prepare(app, "--epochs 3 --hidden 512,256");
    add_training_flags(app, flags);
    if (program.has_all_flags) {
        add_loss_flags(app, flags.classifier);
        add_strategy_flags(app, flags.strategy, true);
        add_device_flag(app, flags.devices);
        add_saving_flags(app, flags);
        add_elastic_flags(app, flags);
    }

    try {
        app.parse(argc, argv);
        if (flags.hidden.empty()) throw CLI::ValidationError("--hidden", "Needs a width");
        if (flags.elastic && flags.devices.size() > 1)  // such a rank joins twice, which a replacement cannot
            throw CLI::ValidationError("--elastic", "Cannot be used with --device mixed, or with a list of devices");
    } catch (const CLI::ParseError& error) {
        return exit_for(app, error);
    }
    if (flags.devices != std::vector{Device::cpu} && flags.strategy.lanes == 0) flags.strategy.lanes = 2;
    return std::nullopt;
}

}  // namespace example
