#include "likelihood/rows.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace mmdkit::likelihood {
namespace {

// Where the numbers that are kept of a row's noise are in its field: all of a diagonal, or a
// matrix's lower triangle.
std::vector<Index> kept_entries(Index width, Index noisy) {
  std::vector<Index> entries;
  for (Index i = 0; i < noisy; ++i) {
    if (width == noisy) entries.push_back(i);
    for (Index j = 0; width > noisy && j <= i; ++j) entries.push_back(i * noisy + j);
  }
  return entries;
}

}  // namespace

Rows::Rows(const RowFields& fields, const fit::NoiseNodes& nodes, const RowMatrix& map,
           SiteColumns columns, Projection projection)
    : dim_(fields.values.width),
      noisy_(fields.noisy),
      n_covariates_(fields.covariates.width),
      scattered_(fields.scatter.width > 0),
      columns_(std::move(columns)),
      projection_(std::move(projection)),
      total_weight_(std::accumulate(fields.weights, fields.weights + fields.n, 0.0)),
      cells_(fields.cells, fields.cells + fields.n) {
  const auto [lowest, highest] = std::minmax_element(cells_.begin(), cells_.end());
  if (cells_.empty() || *lowest < 0 || *highest > kMostCells || noisy_ > dim_ ||
      map.rows() != noisy_ || map.cols() != noisy_ || nodes.biases.cols() != noisy_ ||
      (fields.roots.width == 0 && !nodes.biases.isZero(0))) {
    throw std::invalid_argument("the rows, cells and noise nodes do not match");
  }
  n_cells_ = *highest + 1;
  link_nodes(fields, nodes, map);

  const std::vector<Index> entries = kept_entries(fields.noise.width, noisy_);
  const Field& roots = fields.roots;
  if (fields.noise.shared) {
    for (const Index entry : entries) shared_noise_.push_back(fields.noise.data[entry]);
    shared_noise_.insert(shared_noise_.end(), roots.data, roots.data + roots.width);
  }
  site_begin_ = noise_begin() + (fields.noise.shared ? 0 : std::ssize(entries) + roots.width) +
                fields.scatter.width;
  width_ = site_begin_ + fields.sites.width;
  data_.resize(n_blocks() * width_ * kBumpRows);
  for (Index row = 0; row < fields.n; ++row) {
    double* to = &at(row, 0);
    const auto put = [&](double value) {
      *to = value;
      to += kBumpRows;
    };
    const auto put_all = [&](const Field& field) {
      for (Index j = 0; j < field.width; ++j) put(field.data[row * field.width + j]);
    };
    put(fields.weights[row]);
    put(fields.log_background[row]);
    put_all(fields.values);
    put_all(fields.covariates);
    if (!fields.noise.shared) {
      for (const Index entry : entries) put(fields.noise.data[row * fields.noise.width + entry]);
      put_all(roots);
    }
    put_all(fields.scatter);
    put_all(fields.sites);
  }
  find_sites();
}

void Rows::find_sites() {
  with_sites_.assign(n_blocks(), 0);
  for (Index b = 0; b < n_blocks(); ++b) {
    for (Index c = site_begin_; c < width_; c += simd::kCellNumbers) {
      if (std::any_of(column(b, c), column(b, c) + kBumpRows, std::identity{})) with_sites_[b] = 1;
    }
  }
}

void Rows::set_scatter(const double* scatter) {
  if (!scattered_) throw std::invalid_argument("these rows have no scatter of their own");
  for (Index row = 0; row < size(); ++row) at(row, site_begin_ - 1) = scatter[row];
}

void Rows::set_weights(const double* weights) {
  for (Index row = 0; row < size(); ++row) at(row, 0) = weights[row];
  total_weight_ = std::accumulate(weights, weights + size(), 0.0);
}

// A node has covariance W (N ∘ scale) Wᵀ and mean W R bias. Both are linear in what a row stores,
// and sparse if the errors are independent or W is diagonal.
void Rows::link_nodes(const RowFields& fields, const fit::NoiseNodes& nodes, const RowMatrix& map) {
  const Index d = noisy_;
  const std::vector<Index> entries = kept_entries(fields.noise.width, d);
  const auto position = [d](Index width, Index entry) {
    return width == d ? std::pair{entry, entry} : std::pair{entry / d, entry % d};
  };
  std::vector<Node> linked;
  for (Index q = 0; q < std::ssize(nodes.weights); ++q) {
    Node& node = linked.emplace_back(Node{nodes.weights[q], {}, {}, {}});
    for (Index j = 0; j < d; ++j)
      node.bar_scales.push_back(std::sqrt(nodes.scales(q, lower(j, j))));
    for (Index from = 0; from < std::ssize(entries); ++from) {
      const auto [k, l] = position(fields.noise.width, entries[from]);
      for (Index i = k; i < d; ++i) {
        if (map(i, k) == 0 && map(i, l) == 0) continue;
        for (Index j = l; j <= i; ++j) {
          const double factor = map(i, k) * map(j, l) + (k == l ? 0 : map(i, l) * map(j, k));
          if (factor == 0) continue;
          node.covariance.push_back({lower(i, j), from, factor * nodes.scales(q, lower(k, l))});
        }
      }
    }
    for (Index entry = 0; entry < fields.roots.width; ++entry) {
      const auto [k, l] = position(fields.roots.width, entry);
      for (Index i = k; i < d; ++i) {
        const double factor = map(i, k) * nodes.biases(q, l);
        if (factor != 0) node.mean.push_back({i, std::ssize(entries) + entry, factor});
      }
    }
  }
  nodes_ = std::make_shared<const std::vector<Node>>(std::move(linked));
}

Rows Rows::take(const std::vector<Index>& rows, const double* log_background) const {
  Rows taken;
  taken.dim_ = dim_;
  taken.noisy_ = noisy_;
  taken.n_covariates_ = n_covariates_;
  taken.n_cells_ = log_background == nullptr ? n_cells_ : 1;
  taken.site_begin_ = site_begin_;
  taken.width_ = width_;
  taken.scattered_ = scattered_;
  taken.columns_ = columns_;
  taken.projection_ = projection_;
  taken.shared_noise_ = shared_noise_;
  taken.nodes_ = nodes_;
  taken.cells_.resize(rows.size());
  taken.data_.resize(taken.n_blocks() * width_ * kBumpRows);
  for (Index i = 0; i < std::ssize(rows); ++i) {
    const double* from = column(rows[i] / kBumpRows, 0) + rows[i] % kBumpRows;
    double* to = &taken.at(i, 0);
    for (Index c = 0; c < width_; ++c) to[c * kBumpRows] = from[c * kBumpRows];
    taken.total_weight_ += *to;
    if (log_background == nullptr) {
      taken.cells_[i] = cells_[rows[i]];
    } else {
      to[kBumpRows] = log_background[i];
    }
  }
  taken.find_sites();
  return taken;
}

void Rows::add_shared_noise(Index node, Eigen::VectorXd& mean, Eigen::MatrixXd& covariance) const {
  if (shared_noise_.empty()) return;
  std::vector<double> packed(triangle(noisy_));
  for (const Link& link : (*nodes_)[node].covariance) {
    packed[link.to] += link.factor * shared_noise_[link.from];
  }
  for (Index i = 0; i < noisy_; ++i) {
    for (Index j = 0; j < noisy_; ++j) covariance(i, j) += packed[lower(i, j)];
  }
  for (const Link& link : (*nodes_)[node].mean) {
    mean[link.to] += link.factor * shared_noise_[link.from];
  }
}

void Rows::apply_noise(Index node, Index b, double* values, double* noise) const {
  const auto add = simd::active().fit->add_scaled;
  if (scattered_) add(1, scatter(b), kBumpRows, noise + (triangle(noisy_) - 1) * kBumpRows);
  if (!shared_noise_.empty()) return;
  for (const Link& link : (*nodes_)[node].covariance) {
    add(link.factor, column(b, noise_begin() + link.from), kBumpRows, noise + link.to * kBumpRows);
  }
  for (const Link& link : (*nodes_)[node].mean) {
    add(-link.factor, column(b, noise_begin() + link.from), kBumpRows,
        values + link.to * kBumpRows);
  }
}

}  // namespace mmdkit::likelihood
