// Power iteration on a two-dimensional grid of ranks. Try it with: tutti run -n 6 grid
//
// Each rank holds one block of a matrix. A product with a vector then needs one operation along the rank's row of the
// grid and one along its column, and none among all ranks.
#include <tutti/tutti.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <numeric>
#include <span>
#include <vector>

namespace {

constexpr std::size_t order = 1000;
constexpr int steps = 20;

/// The covariance of a random walk. Its largest eigenvalue is known, so the program can check itself.
double entry(std::size_t row, std::size_t column) { return static_cast<double>(std::min(row, column) + 1); }

double exact_eigenvalue() { return 0.25 / std::pow(std::sin(std::numbers::pi / (4 * order + 2)), 2); }

/// The width of the squarest grid.
int width_for(int ranks) {
    int width = static_cast<int>(std::ceil(std::sqrt(ranks)));
    while (ranks % width != 0) ++width;
    return width;
}

std::vector<double> block_of(tutti::Share rows, tutti::Share columns) {
    std::vector<double> block;
    for (std::size_t i = 0; i < rows.count; ++i) {
        for (std::size_t j = 0; j < columns.count; ++j) block.push_back(entry(rows.offset + i, columns.offset + j));
    }
    return block;
}

tutti::Task<int> power_iteration(tutti::ProcessSet world) {
    const int width = width_for(world.size());
    const tutti::ProcessSet row = co_await world.split(world.rank() / width);
    const tutti::ProcessSet column = co_await world.split(world.rank() % width);

    // The members of a grid column share out the matrix's rows, and those of a grid row its columns.
    const tutti::Share my_rows = column.share_of(order);
    const tutti::Share my_columns = row.share_of(order);
    const std::vector<double> block = block_of(my_rows, my_columns);

    std::vector<double> vector(order, 1);
    std::vector<double> part(my_rows.count);
    double eigenvalue = 0;
    for (int step = 0; step < steps; ++step) {
        const auto factors = std::span(vector).subspan(my_columns.offset, my_columns.count);
        for (std::size_t i = 0; i < part.size(); ++i) {
            part[i] = std::inner_product(factors.begin(), factors.end(), block.data() + i * factors.size(), 0.0);
        }
        co_await row.allreduce(part);
        const tutti::Ragged<double> product = co_await column.allgather_ragged(part);

        eigenvalue = std::ranges::max(product.values);
        std::ranges::transform(product.values, vector.begin(), [=](double value) { return value / eigenvalue; });
    }

    if (world.rank() == 0) {
        std::printf("on a %d x %d grid, the largest eigenvalue is %.6f (exact: %.6f)\n", column.size(), row.size(),
                    eigenvalue, exact_eigenvalue());
    }
    co_return std::abs(eigenvalue / exact_eigenvalue() - 1) < 1e-12 ? 0 : 1;
}

}  // namespace

int main() { return tutti::run(power_iteration); }
