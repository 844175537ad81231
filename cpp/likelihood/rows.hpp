// The rows of a mixture's likelihood, transposed block by block for vector code.
#pragma once

#include <memory>
#include <vector>

#include "fit/bump_sums.hpp"
#include "likelihood/projection.hpp"
#include "simd/site_ops.hpp"

namespace mmdkit::likelihood {

using models::RowMatrix;
using simd::kBumpRows;

inline constexpr Index kMostCells = 10000;  // of the background

// An array with `width` numbers for each row, or with `shared` one set for all rows.
struct Field {
  const double* data = nullptr;
  Index width = 0;
  bool shared = false;
};

// Only the first `noisy` columns have errors. They are diagonal, or are whole matrices.
struct RowFields {
  Index n;
  Index noisy;
  const double* weights;
  Field values;
  Field covariates;
  Field noise;  // variances, (noisy), or covariances, (noisy²), before the map
  Field roots;  // sds, (noisy), or roots of covariances, (noisy²); only for nodes with a bias
  // The background is a set of cells. Each row lies in one, where it has this log density.
  const Index* cells;
  const double* log_background;
  Field scatter;  // (1): a further variance of the true value's last noisy column, after the map
  Field sites;    // (noisy × kCellNumbers), unless all cells are Gaussian measurements
};

// What the sites of all rows share; see simd/site_ops.hpp.
struct SiteColumns {
  std::vector<double> laws;
  std::vector<double> to_columns;  // for all columns
  double log_height = 0;           // that map's log determinant
};

class Rows {
 public:
  // `map`, (noisy, noisy), takes errors to the coordinates of the values.
  Rows(const RowFields& fields, const fit::NoiseNodes& nodes, const RowMatrix& map,
       SiteColumns columns, Projection projection);

  // These rows, in this order. With `log_background`, all are in one cell with those densities.
  [[nodiscard]] Rows take(const std::vector<Index>& rows, const double* log_background) const;

  [[nodiscard]] Index size() const { return std::ssize(cells_); }
  [[nodiscard]] Index n_blocks() const { return ceil_div(size(), kBumpRows); }
  [[nodiscard]] Index dim() const { return dim_; }
  [[nodiscard]] const Projection& projection() const { return projection_; }
  [[nodiscard]] Index n_covariates() const { return n_covariates_; }
  [[nodiscard]] Index n_cells() const { return n_cells_; }
  [[nodiscard]] double total_weight() const { return total_weight_; }
  // The columns in which rows differ in their noise. None do if they share it.
  [[nodiscard]] Index noisy() const { return site_begin_ > noise_begin() ? noisy_ : 0; }

  // Columns of a block, each of stride kBumpRows. Padding has no weight.
  [[nodiscard]] const double* weights(Index b) const { return column(b, 0); }
  [[nodiscard]] const double* log_background(Index b) const { return column(b, 1); }
  [[nodiscard]] const double* values(Index b) const { return column(b, 2); }
  [[nodiscard]] const double* covariates(Index b) const { return column(b, 2 + dim_); }
  [[nodiscard]] const Index* cells(Index b) const { return &cells_[b * kBumpRows]; }
  // Null if the rows have none.
  [[nodiscard]] const double* scatter(Index b) const {
    return scattered_ ? column(b, site_begin_ - 1) : nullptr;
  }

  [[nodiscard]] Index n_site_columns() const { return width_ > site_begin_ ? noisy_ : 0; }
  // Whether a block has a cell that is no Gaussian measurement.
  [[nodiscard]] bool has_sites(Index b) const { return with_sites_[b] != 0; }
  [[nodiscard]] double site_log_height() const { return columns_.log_height; }
  [[nodiscard]] simd::SiteBlock sites(Index node, Index b, const simd::TermBlock& gaussian) const {
    return {gaussian,
            noisy_,
            column(b, site_begin_),
            columns_.laws.data(),
            (*nodes_)[node].bar_scales.data(),
            columns_.to_columns.data()};
  }

  void set_weights(const double* weights);
  void set_scatter(const double* scatter);  // of rows that have some

  [[nodiscard]] Index n_nodes() const { return std::ssize(*nodes_); }
  [[nodiscard]] double node_weight(Index node) const { return (*nodes_)[node].weight; }
  // Adds the mean and the covariance of a node's noise, where all rows share it.
  void add_shared_noise(Index node, Eigen::VectorXd& mean, Eigen::MatrixXd& covariance) const;
  // Otherwise: takes its mean from a block's values, and adds its covariance to `noise`.
  void apply_noise(Index node, Index b, double* values, double* noise) const;

 private:
  // out[to] += factor · (column `from` of the noise and its roots)
  struct Link {
    Index to;
    Index from;
    double factor;
  };
  struct Node {
    double weight;
    std::vector<Link> covariance;
    std::vector<Link> mean;
    std::vector<double> bar_scales;
  };

  Rows() = default;
  void link_nodes(const RowFields& fields, const fit::NoiseNodes& nodes, const RowMatrix& map);
  void find_sites();
  [[nodiscard]] Index noise_begin() const { return 2 + dim_ + n_covariates_; }
  [[nodiscard]] const double* column(Index b, Index c) const {
    return &data_[(b * width_ + c) * kBumpRows];
  }
  double& at(Index row, Index c) {
    return data_[(row / kBumpRows * width_ + c) * kBumpRows + row % kBumpRows];
  }

  Index dim_ = 0;
  Index noisy_ = 0;
  Index n_covariates_ = 0;
  Index n_cells_ = 1;
  Index site_begin_ = 0;
  Index width_ = 0;
  bool scattered_ = false;
  SiteColumns columns_;
  Projection projection_;
  double total_weight_ = 0;
  std::vector<double> data_;
  std::vector<Index> cells_;
  std::vector<char> with_sites_;
  std::vector<double> shared_noise_;
  std::shared_ptr<const std::vector<Node>> nodes_;
};

}  // namespace mmdkit::likelihood
