// Measurement errors: standard draws from the laws, scaled by each row's error bar.
#pragma once

#include <vector>

#include "noise/law.hpp"

namespace mmdkit::noise {

class Sampler {
 public:
  // `bars` holds one error bar a row: (rows, dim) standard deviations or, if `correlated`,
  // (rows, dim, dim) square roots of covariances. A single row stands for all.
  // `laws` holds one law, or one for each column.
  Sampler(std::vector<LawPointer> laws, std::vector<double> bars, Index dim, bool correlated);

  // Fills `out`, (dim, copies, count), with errors for rows[0 … count).
  void draw(random::Key key, const Index* rows, Index count, Index copies, double* out) const;

  [[nodiscard]] Index dim() const { return dim_; }
  [[nodiscard]] Index rows() const { return rows_; }
  [[nodiscard]] bool is_callback() const;

 private:
  void standard_draws(random::Key key, Index n, double* out) const;

  std::vector<LawPointer> laws_;
  std::vector<double> bars_;
  Index dim_;
  Index width_;  // of one error bar
  Index rows_ = 0;
  bool correlated_;
};

}  // namespace mmdkit::noise
