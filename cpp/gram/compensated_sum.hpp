#pragma once

namespace mmdkit::gram {

// Kahan's summation. MMD² is a small difference of long sums, which would show their rounding.
class CompensatedSum {
 public:
  void add(double value) {
    const double term = value - excess_;
    const double total = total_ + term;
    excess_ = (total - total_) - term;
    total_ = total;
  }
  [[nodiscard]] double value() const { return total_; }

 private:
  double total_ = 0;
  double excess_ = 0;
};

}  // namespace mmdkit::gram
