#include "dataset.hpp"

#include "idx.hpp"

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>

namespace example {
namespace {

namespace fs = std::filesystem;

fs::path find_file(const fs::path& folder, const std::string& name) {
    for (const fs::path& path : {folder / name, folder / (name + ".gz")}) {
        // Any other trouble with the file is for its reader to report.
        std::error_code ignored;
        if (fs::status(path, ignored).type() != fs::file_type::not_found) return path;
    }
    throw FileError(folder / name,
                    "is missing, with or without .gz. Install Debian's dataset-fashion-mnist, or give --data a folder "
                    "that has the four IDX files");
}

/// The images must have as many pixels as those of `training`, if that is given.
Dataset read_dataset(const fs::path& folder, const std::string& prefix, const Dataset* training = nullptr) {
    using std::to_string;
    const fs::path images_path = find_file(folder, prefix + "-images-idx3-ubyte");
    const fs::path labels_path = find_file(folder, prefix + "-labels-idx1-ubyte");
    IdxArray images = read_idx(images_path, 3);
    IdxArray labels = read_idx(labels_path, 1);

    const std::size_t features = images.shape[1] * images.shape[2];
    if (features > max_features) {
        throw FileError(images_path,
                        "has images of " + to_string(features) + " pixels; the limit is " + to_string(max_features));
    }
    if (training != nullptr && features != training->features) {
        throw FileError(images_path, "has images of " + to_string(features) + " pixels, but the training images have " +
                                         to_string(training->features));
    }
    if (labels.shape[0] != images.shape[0]) {
        throw FileError(labels_path, "has " + to_string(labels.shape[0]) + " labels for the " +
                                         to_string(images.shape[0]) + " images of " + images_path.filename().string());
    }
    const auto bad = std::ranges::find_if(labels.values, [](std::uint8_t label) { return label >= class_count; });
    if (bad != labels.values.end()) {
        throw FileError(labels_path, "gives sample " + to_string(bad - labels.values.begin()) + " the label " +
                                         to_string(*bad) + ", but labels go from 0 to " + to_string(class_count - 1));
    }
    return {.features = features, .pixels = std::move(images.values), .labels = std::move(labels.values)};
}

/// Gives the pixels of Fashion-MNIST a mean of 0 and a variance of 1.
float standardize(std::uint8_t pixel) {
    constexpr float mean = 72.9F;
    constexpr float deviation = 90.0F;
    return (static_cast<float>(pixel) - mean) * (1 / deviation);
}

}  // namespace

Data read_data(const fs::path& folder) {
    Data data;
    data.training = read_dataset(folder, "train");
    data.test = read_dataset(folder, "t10k", &data.training);
    return data;
}

Batch make_batch(const Dataset& dataset, std::span<const std::size_t> samples) {
    Batch batch{std::vector<float>(samples.size() * dataset.features), std::vector<std::int64_t>(samples.size())};
    for (std::size_t row = 0; row < samples.size(); ++row) {
        const auto image = std::span(dataset.pixels).subspan(samples[row] * dataset.features, dataset.features);
        std::ranges::transform(image, &batch.inputs[row * dataset.features], standardize);
        batch.labels[row] = dataset.labels[samples[row]];
    }
    return batch;
}

}  // namespace example
